"""Leaving one person's own text out of another program's run, before the run goes into git."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import structs

from workbench.lab.evals.private_files import WRITTEN_FIELDS, PrivateFiles, argument_texts, personal_definitions
from workbench.lab.evals.recording import LEFT_OUT, SessionRewriter
from workbench.session.spans import Span, Splice, spliced
from workbench.session.steps import THINKING_TYPES, Notice, Reply, Result, Setup, Step, User
from workbench.session.tree import Session
from workbench.sources.finder import texts_in
from workbench.util.json_fields import as_dict

_NO_ENTRY = "\U000f0001"  # a private character, which marks the line of a list that is to go
_LINE_OF_NO_ENTRY = re.compile(rf"\n?{_NO_ENTRY}.*")
_SHORTEST_LINE = 20  # characters. A shorter line of a private file could be anyone's
_CALL_ID_FIELDS = ("tool_use_id", "tool_call_id", "call_id")
_CODEX_USER_INSTRUCTIONS = re.compile(
    r"(?<=<INSTRUCTIONS>\n)[^\0]+?(?=\n\n--- project-doc ---\n)"
    r"|(?<=# AGENTS\.md instructions\n\n<INSTRUCTIONS>\n)[^\0]+?(?=\n</INSTRUCTIONS>)"  # the project has none
)
_CODEX_SKILL_ROOT = re.compile(r"^- `(\w+)` = `(.+)`$", re.MULTILINE)
_CODEX_BARE_SKILL = re.compile(r"^(- \S+: \(file: (\w*)(/.*SKILL\.md)\))$", re.MULTILINE)  # listed with no description
# Claude Code gives the model a file that the user mentions with @ as if it had been read.
_MENTIONED_FILE = re.compile(
    r'Called the Read tool with the following input: \{"file_path":"([^"\n]+)".*?'
    r"(Result of calling the Read tool:\s)(.*?)(?=\n</system-reminder>|\n+Called the Read tool|\n\0|\Z)",
    re.DOTALL,
)


class PrivateTextRemover(SessionRewriter):
    """Copies steps without the text of private files, and without what the model said after it had read one."""

    def __init__(self, session: Session, steps: list[Step], folder: Path) -> None:
        super().__init__(self._without_private_text)
        self._files = PrivateFiles(folder)
        spans = [span for step in steps for span in session.spans.get(step.id, ())]
        self._private_sources = {span.file for span in spans if self._files.is_private(span.file)}
        self._left_out = set(self._private_sources)
        self._call_ids: set[str] = set()  # of the calls whose results are left out
        self._whole_texts: set[str] = set()  # the model's own, which may repeat those results
        self._spans: dict[int, tuple[Span, ...]] = {}
        self._steps = list(self._without_private_results(session, steps))
        self._whole_texts -= {text for step in steps if _is_typed(step) for text in _texts_of(step)}

        removals = [*self._span_removals(steps, spans), *self._unnamed_removals(steps)]
        needed = "\0".join(self._needed_texts(steps, spans))
        removals = [each for each in removals if each.old and each.head + each.old not in needed]
        self._removals = sorted(removals, key=lambda each: -len(each.old))

    def shared_copy(self, head: int) -> Session:
        return self.copy(Session.of(self._steps, self._spans, head), self._steps, head)

    @property
    def left_out(self) -> tuple[str, ...]:
        """The files whose text `shared_copy` lacks, once that has been made."""
        return tuple(self._left_out)

    def value(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return super().value([item for item in value if not self._is_dropped(item)])
        if isinstance(value, dict) and any(str(value.get(name)) in self._call_ids for name in _CALL_ID_FIELDS):
            value = value | {name: LEFT_OUT for name in ("content", "output") if name in value}
        return super().value(value)

    def _is_dropped(self, item: Any) -> bool:
        """A test sends no thinking, which may quote anything. A splice holds the whole of its file."""
        fields = as_dict(item)
        if fields.get("type") in (*THINKING_TYPES, "reasoning"):
            return True
        return fields.keys() >= {"file", "old", "new"} and str(fields["file"]) in self._private_sources

    def _without_private_text(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if value in self._whole_texts:
            return LEFT_OUT
        return _LINE_OF_NO_ENTRY.sub("", spliced(value, self._removals, self._left_out))

    def _without_private_results(self, session: Session, steps: list[Step]) -> Iterator[Step]:
        """Go through the steps in order, noting what else has to go with each result that is left out."""
        scopes: set[str] = set()  # of the agents that have read something private
        for step in steps:
            spans = session.spans.get(step.id, ())
            self._spans[step.id] = tuple(span for span in spans if span.file not in self._private_sources)
            call = session.call_of(step) if isinstance(step, Result) else None
            if isinstance(step, Result) and call:
                named = self._files.named_by(call)
                if named or call.inner_scope in scopes:
                    scopes.add(step.scope)
                    self._left_out |= named
                    self._call_ids.add(call.id)
                    self._whole_texts.update(_written_texts(call.input))
                    self._spans[step.id] = ()
                    step = structs.replace(step, content=LEFT_OUT, output="", traceback="")
            elif scopes and (isinstance(step, Reply) or (isinstance(step, Notice) and step.restarts)):
                self._whole_texts.update(filter(str.strip, _texts_of(step)))
            yield step

    def _needed_texts(self, steps: list[Step], spans: list[Span]) -> Iterator[str]:
        """The project's sources and the calls, which the test is about even where a private file says the same."""
        for span in dict.fromkeys(spans):
            if span.file not in self._private_sources and not span.inferred:
                yield from (span.head + span.text, span.source)
        for call in (call for step in steps if isinstance(step, Reply) for call in step.calls):
            yield from argument_texts(call)

    def _span_removals(self, steps: list[Step], spans: list[Span]) -> Iterator[Splice]:
        """For each private source, as it was recorded and in every version that was sent in its place."""
        splices = [splice for step in steps if isinstance(step, Setup) for splice in step.spec.splices]
        for span in spans:
            if span.file not in self._private_sources:
                continue
            versions = {splice.new: 0 for splice in splices if splice.key == span.key and span.head}
            for text, holder in (versions | {span.text: span.holder}).items():
                if text:
                    yield _span_removal(span, text, holder)
                    yield from _line_removals(span.file, text if span.form != "output" else "")

    def _unnamed_removals(self, steps: list[Step]) -> Iterator[Splice]:
        """For the private text that no span covers."""
        sent = "\n\0".join(dict.fromkeys(text for step in steps for text in _texts_of(step)))
        for path, head, text in _MENTIONED_FILE.findall(sent):
            if self._files.is_private(path):
                yield Splice(file=self._files.name_of(path), head=head, old=text, new=LEFT_OUT)
        for text in _CODEX_USER_INSTRUCTIONS.findall(sent):
            yield Splice(file="~/.codex/AGENTS.md", head="<INSTRUCTIONS>\n", old=text, new=LEFT_OUT)
        roots = dict(_CODEX_SKILL_ROOT.findall(sent))
        for entry, root, rest in _CODEX_BARE_SKILL.findall(sent):
            path = roots.get(root, root) + rest
            if "/.system/" not in path and self._files.is_private(path):  # those are Codex's own
                yield Splice(file=path, old=entry, new=_NO_ENTRY)
        for file, name, body in personal_definitions():
            # A sub-agent's entry may have paragraphs, and ends with its tools. A command's is one line.
            rest = r"(?s:.*?) \(Tools: .*" if "/agents/" in file else ".*"
            for entry in re.findall(rf"^- {re.escape(name)}: {rest}", sent, re.MULTILINE):
                yield Splice(file=file, old=entry, new=_NO_ENTRY)
            yield from _line_removals(file, body)


def _span_removal(span: Span, text: str, holder: int) -> Splice:
    """A heading that names the file goes too, and so does a list's whole entry."""
    if span.form in ("listing", "description"):
        return Splice(file=span.file, old=span.head + text, new=_NO_ENTRY, holder=holder)
    if span.form == "instructions":
        return Splice(file=span.file, old=span.head + text, new=LEFT_OUT, holder=holder)
    return Splice(file=span.file, head=span.head, old=text, new=LEFT_OUT, holder=holder)


def _line_removals(file: str, text: str) -> Iterator[Splice]:
    """A file may be sent with its variables filled in, and the model may quote it."""
    for line in map(str.strip, text.splitlines()):
        if len(line) >= _SHORTEST_LINE:
            yield Splice(file=file, old=line, new=LEFT_OUT)


def _is_typed(step: Step) -> bool:
    return isinstance(step, User) and not step.scope


def _texts_of(step: Step) -> list[str]:
    if isinstance(step, Setup):
        return [*texts_in(step.spec.prompt), *(tool.description for tool in step.spec.tools)]
    return texts_in(step.content) if isinstance(step, User | Notice | Reply) else []


def _written_texts(arguments: Any) -> Iterator[str]:
    """What a call writes into a file, or takes out of it."""
    for name, value in as_dict(arguments).items():
        if name in WRITTEN_FIELDS and isinstance(value, str) and value.strip():
            yield value
        elif name in WRITTEN_FIELDS and isinstance(value, list):
            for edit in value:
                yield from _written_texts(edit)
