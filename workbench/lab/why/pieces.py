"""The pieces of a request that `why` can remove, and where each came from."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum

from workbench.lab.why.behaviour import Behaviour
from workbench.lab.why.prerequisites import CallArguments, Prerequisite
from workbench.lab.why.recorded import RecordedRequest
from workbench.lab.why.request_texts import JsonPath, RequestText, TextCut, name_of_tool
from workbench.lab.why.stretches import Stretch, json_stretches, line_stretches, looks_like_json, source_stretches
from workbench.session.spec import CATALOGUE_HEADING
from workbench.session.steps import Notice, User
from workbench.sources.agents import RequestSource
from workbench.util.json_fields import as_dict, as_dicts

MOST_RESULT_LINES = 3000  # the latest. An older result is one piece

_OPENING_CHARS = 200  # by which a span is found in a result that was cut short
_WRAPPERS = re.compile(r"<system-reminder>.*?</system-reminder>|<untrusted_data>|</untrusted_data>.*", re.DOTALL)


class Stage(IntEnum):
    """When a piece is tried. Nearly any behaviour needs the task, so that is held fixed while instructions are."""

    INSTRUCTIONS = 0
    CONVERSATION = 1
    LOOKUPS = 2  # the data that the call is made with, and the description of what the model failed to use


@dataclass(frozen=True)
class Piece:
    """A line of a request, or a whole tool, that can be removed."""

    title: str  # what it is part of: a file's name, "result of get_order"
    text: str
    stage: Stage
    cuts: tuple[TextCut, ...] = ()  # more than one where the request holds a file twice
    tool: str = ""  # the tool that is taken off the list
    file: str = ""  # relative to the opened folder
    line: int = 0
    step: int = 0  # the number of the message, reply or result

    @property
    def place(self) -> str:
        """Where it came from: "FILE:LINE", "step N", or "" if that is not known."""
        if self.file:
            return f"{self.file}:{self.line}"
        return f"step {self.step}" if self.step else ""


class RequestPieces:
    """Splits a recorded request into `pieces`, in the order in which they are best read."""

    def __init__(self, recorded: RecordedRequest, behaviour: Behaviour, *, vendor_prompt: bool) -> None:
        self._recorded = recorded
        self._behaviour = behaviour
        self._vendor_prompt = vendor_prompt
        self._arguments = CallArguments(behaviour.calls)
        self._taken: defaultdict[JsonPath, list[tuple[int, int]]] = defaultdict(list)
        self._result_lines = 0
        self.prerequisites: list[Prerequisite] = []
        self.vendor_lines = 0  # how many were passed over
        self.whole_results = 0  # how many were not split into lines

        texts = recorded.editable.texts
        of_files = self._pieces_of_files()
        latest_first = [list(self._pieces_of_text(text)) for text in reversed(texts)]
        others = [piece for pieces in reversed(latest_first) for piece in pieces]
        self.pieces = [*of_files, *others, *self._tools_on_offer()]
        self.prerequisites.reverse()

    # Text from files

    def _pieces_of_files(self) -> list[Piece]:
        by_line: dict[tuple[str, int, str], Piece] = {}
        sources = self._recorded.sources
        for source in sorted(sources, key=lambda each: -len(each.text)):  # a short one may be part of a long one
            for text, stretch in self._stretches_of(source):
                file = source.span.file
                is_wanted = source.span.form in ("listing", "description") and self._behaviour.misses_skill(file)
                stage = Stage.LOOKUPS if is_wanted else Stage.INSTRUCTIONS
                new = Piece(file, stretch.words, stage, file=file, line=stretch.line)
                piece = by_line.get((file, new.line, new.text), new)
                by_line[file, new.line, new.text] = replace(piece, cuts=(*piece.cuts, _cut(text, stretch)))
        order = {file: position for position, file in enumerate(dict.fromkeys(each.span.file for each in sources))}
        return sorted(by_line.values(), key=lambda piece: (order[piece.file], piece.line))

    def _stretches_of(self, source: RequestSource) -> Iterator[tuple[RequestText, Stretch]]:
        """Find a span in the request, and yield its lines."""
        head = source.span.head or (": " if source.span.form == "description" else "")
        for text in self._recorded.texts_that_may_hold(source):
            sought = head + source.text
            if text.role == "result" and sought not in text.text:
                sought = sought[:_OPENING_CHARS]
            for found in re.finditer(re.escape(sought[:_OPENING_CHARS]), text.text):
                start = found.start() + len(head)
                end = min(start + len(source.text), len(text.text))
                if text.text.startswith(sought, found.start()) and self._is_free(text, start, end):
                    self._taken[text.path].append((start, end))
                    yield from ((text, stretch) for stretch in source_stretches(text.text, start, end, source))
                    return

    def _is_free(self, text: RequestText, start: int, end: int) -> bool:
        return all(end <= left or right <= start for left, right in self._taken.get(text.path, ()))

    def _free_lines(self, text: RequestText, start: int = 0, end: int | None = None) -> Iterator[Stretch]:
        """The lines between two offsets that no piece has yet."""
        end = len(text.text) if end is None else end
        for left, right in sorted([*self._taken.get(text.path, ()), (end, end)]):
            if start < min(left, end):
                yield from line_stretches(text.text, start, min(left, end))
            start = max(start, right)

    # The rest

    def _pieces_of_text(self, text: RequestText) -> Iterator[Piece]:
        for start, end in self._vendors_parts(text):
            lines = list(self._free_lines(text, start, end))
            self._taken[text.path].append((start, end))
            if self._vendor_prompt:
                title = f"description of tool {text.owner}" if text.role == "tool" else "the vendor's prompt"
                yield from _pieces(Piece(title, "", Stage.INSTRUCTIONS), text, lines)
            elif self._recorded.is_vendors:
                self.vendor_lines += len(lines)
        if text.role == "result":
            yield from self._pieces_of_result(text)
        else:
            yield from _pieces(self._pattern_for(text), text, self._free_lines(text))

    def _vendors_parts(self, text: RequestText) -> list[tuple[int, int]]:
        """The stretches that the program wrote, be it another vendor's or the workbench."""
        recorded = self._recorded
        whole = [(0, len(text.text))]
        match text.role:
            case "prompt" if recorded.is_vendors:
                return whole
            case "prompt" if CATALOGUE_HEADING in text.text:
                return [(text.text.rindex(CATALOGUE_HEADING), len(text.text))]
            case "tool" if recorded.is_vendors_tool(text.owner):
                return whole
            case "message" if recorded.is_vendors:
                step = recorded.step_of(text)
                if not isinstance(step, User) and not (isinstance(step, Notice) and step.restarts):
                    return whole
        return [found.span() for found in _WRAPPERS.finditer(text.text)] if text.role in ("message", "result") else []

    def _pattern_for(self, text: RequestText) -> Piece:
        """What the pieces of a text that is no result have in common."""
        if text.role == "prompt":
            return Piece("system prompt", "", Stage.INSTRUCTIONS)
        if text.role == "tool":
            stage = Stage.LOOKUPS if self._behaviour.misses_tool(text.owner) else Stage.INSTRUCTIONS
            file, line = self._recorded.place_of_tool(text.owner)
            return Piece(f"description of tool {text.owner}", "", stage, file=file, line=line)
        step = self._recorded.step_of(text)
        if isinstance(step, User):
            return Piece("the user's message", "", Stage.CONVERSATION, step=step.number)
        if text.role == "reply":
            return Piece("an earlier reply", "", Stage.CONVERSATION, step=step.number if step else 0)
        return Piece("a note to the model", "", Stage.CONVERSATION)

    def _pieces_of_result(self, text: RequestText) -> Iterator[Piece]:
        invocation = self._recorded.invocation_of(text)
        name = invocation.call.name if invocation else "a call"
        step = invocation.result.number if invocation and invocation.result else 0
        pattern = Piece(f"result of {name}", "", Stage.CONVERSATION, step=step)
        if self._result_lines >= MOST_RESULT_LINES and text.path not in self._taken:
            self.whole_results += 1
            stage = Stage.LOOKUPS if self._arguments.found_in(text.text) else Stage.CONVERSATION
            yield replace(pattern, text=text.text, stage=stage, cuts=(TextCut(text.path, 0, len(text.text)),))
            return
        if looks_like_json(text.text):
            stretches = [each for each in json_stretches(text.text) if self._is_free(text, each.start, each.end)]
        else:
            stretches = list(self._free_lines(text))
        self._result_lines += len(stretches)

        data = "\n".join(stretch.words for stretch in stretches)
        if not (invocation and self._arguments.were_looked_up_by(invocation, data)):
            yield from _pieces(pattern, text, stretches)
            return
        if values := self._arguments.found_in(data):
            self.prerequisites.append(Prerequisite(step, name, values))
        for stretch in stretches:
            if self._arguments.is_only_a_value(stretch):
                continue
            raw = text.text[stretch.start : stretch.end]
            if not self._arguments.asks_for_the_call(stretch.words) and self._arguments.found_in(raw):
                stretch = stretch._replace(left=self._arguments.values_in(raw) + raw[len(raw.rstrip()) :])
            stage = Stage.CONVERSATION if self._arguments.may_instruct(stretch.words) else Stage.LOOKUPS
            yield from _pieces(replace(pattern, stage=stage), text, [stretch])

    def _tools_on_offer(self) -> Iterator[Piece]:
        """A tool can draw the model by its name alone. One that the model has called must stay."""
        recorded = self._recorded
        needed = recorded.tools_called | {name_of_tool(as_dict(recorded.editable.body.get("tool_choice")))}
        for tool in as_dicts(recorded.editable.body.get("tools")):
            name = name_of_tool(tool)
            is_needed = name in needed or self._behaviour.is_about_tool(name)
            if not is_needed and not recorded.is_vendors_tool(name):
                file, line = recorded.place_of_tool(name)
                yield Piece("tools on offer", f"the tool {name}", Stage.CONVERSATION, tool=name, file=file, line=line)


def _cut(text: RequestText, stretch: Stretch) -> TextCut:
    return TextCut(text.path, stretch.start, stretch.end, stretch.left)


def _pieces(pattern: Piece, text: RequestText, stretches: Iterable[Stretch]) -> Iterator[Piece]:
    for stretch in stretches:
        words = f"{stretch.key}: {stretch.words}" if stretch.key else stretch.words
        yield replace(pattern, text=words, cuts=(_cut(text, stretch),))
