"""The chat: the conversation as its user would read it, with the reply that is arriving."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from textual.strip import Strip

from workbench.loop.actions import AskModel
from workbench.session.history import ToolInvocation
from workbench.session.steps import Notice, Reply, Result, Step, Stop, User
from workbench.session.wrappers import as_typed
from workbench.tui import labels
from workbench.tui.lines.blocks import (
    BLANK,
    Block,
    LazySequence,
    Section,
    StyledTexts,
    fit,
    line,
    long_text,
    paragraph,
    tinted,
    wrap,
)
from workbench.tui.lines.markdown import StreamingMarkdown
from workbench.tui.lines.view import LineView
from workbench.tui.panes.pane import Pane
from workbench.tui.panes.welcome import welcome
from workbench.tui.tabs.sources import call_summary, decision_summary, source_lines
from workbench.tui.tabs.step import failure_fields
from workbench.tui.theme import BAD, MUTED, THINKING, TOOL, WARN
from workbench.tui.timeline import Timeline
from workbench.tui.view_state import ViewState
from workbench.util.json_fields import Json
from workbench.util.text import counted, one_line

_PREVIEW_LINES = 3


class _ChatView(LineView):
    """A view that follows new text once it is scrolled to the end."""

    def reached_end(self) -> None:
        self.tailing = True


class Chat(Pane):
    def __init__(self, state: ViewState) -> None:
        super().__init__("2 Chat", state, _ChatView())
        self._timeline: Timeline | None = None
        self._stream = _StreamingReply([], "")
        self._pointed_at: object = None
        self._bodies = lru_cache(maxsize=256)(lambda session, step_id: _body(session.steps[step_id]))
        self.is_alone = False  # whether it is the only pane on the screen
        self._section = lru_cache(maxsize=256)(self._make_section)

    def update(self) -> None:
        state, timeline = self.state, self.state.timeline
        if not timeline.steps:
            self.view.cursor = None
            self.view.tailing = False
            self._pointed_at = None
            self.view.show(welcome(state, with_tour=self.is_alone))
            return
        if timeline is not self._timeline:
            self._timeline = timeline
            self._section.cache_clear()
        arriving = self._arriving()
        self.view.document = LazySequence(
            timeline.last + 1, lambda n: self._section(n) if n < timeline.last else arriving
        )
        # While the selection stays as it is, so does whatever the user has scrolled to.
        pointing = timeline.branch, state.picked, len(timeline.history.messages)
        moved = pointing != self._pointed_at
        self._pointed_at = pointing
        self.view.cursor = None if state.busy and state.picked is None else state.index
        if moved:
            self.view.tailing = state.picked is None
        if moved and not self.view.tailing:
            self.view.point_at(self.view.cursor)
        else:
            self.view.redraw()

    def on_line_view_chosen(self, chosen: LineView.Chosen) -> None:
        if self.state.timeline.steps:
            self.state.select(chosen.section)

    def _make_section(self, index: int) -> Section:
        timeline = self.state.timeline
        item = timeline[index]
        if item is None or not timeline.is_listed(index):
            return ()
        if isinstance(item, ToolInvocation):
            return [line(*labels.title(timeline, item), margin=labels.nesting(item.call.scope))]
        blocks: list[Block] = []
        for step in self.state.sub_agent_steps.get(item.id, ()):
            if isinstance(step, User | Notice | Reply | Result):
                own_timeline = Timeline(timeline.session, None, {}, timeline.session.branch_of(step.id))
                blocks += self._step_section(own_timeline, step, follows_notice=False)
        follows_notice = isinstance(item, Notice) and index > 0 and isinstance(timeline[index - 1], Notice)
        return [*blocks, *self._step_section(timeline, item, follows_notice=follows_notice)]

    def _step_section(self, timeline: Timeline, item: Step, *, follows_notice: bool) -> Section:
        margin, body = labels.nesting(item.scope), self._bodies(timeline.session, item.id)
        if spans := self.state.debugger.known_spans(item):
            body = [*source_lines(spans, [*margin, "  "]), *body]
        if isinstance(item, Stop) and item is timeline.stop and self.state.recorded_decision:
            title = line(("■ a call with no recorded result", WARN), margin=margin)
            return [Block(BLANK.lines, margin), title, *self._decision([*margin, "  "]), *body]
        marks = labels.joined(labels.marks(timeline, item))
        if isinstance(item, Result):
            return [line(*labels.title(timeline, item), right=marks, margin=margin), *body]
        is_first = item.numbered and item.number <= 1
        gap = [] if is_first or follows_notice else [Block(BLANK.lines, margin)]
        if isinstance(item, User | Reply):
            name = labels.author(item) if isinstance(item, User) else labels.speaker(item.model)
            return [*gap, line(name, right=marks, margin=margin), *body]
        return [*gap, line(*labels.title(timeline, item), margin=margin), *body]

    def _decision(self, margin: StyledTexts) -> list[Block]:
        """The call at which a rerun has stopped, beside what the model did there before."""
        assert self.state.recorded_decision
        waiting, before = self.state.recorded_decision
        return [
            paragraph(("before  ", MUTED), *decision_summary(before), margin=margin),
            paragraph(("now     ", WARN), *call_summary(waiting.call), margin=margin),
        ]

    def _arriving(self) -> Section:
        """The reply that is streaming, or why it is being asked for again."""
        progress = self.state.progress
        retry = [paragraph((f"↻ {progress.retry}", WARN))] if progress.retry else []
        if not isinstance(progress.action, AskModel):
            return retry
        margin = labels.nesting(progress.action.scope)
        if self._stream.deltas is not progress.deltas:
            self._stream = _StreamingReply(progress.deltas, progress.action.scope)
        name = line(labels.speaker(progress.action.spec.model), margin=margin)
        body = self._stream.blocks() or retry or [line(("…", MUTED), margin=margin)]
        return [BLANK, name, *body]


class _StreamingReply:
    """A reply as far as it has come. Each delta is read once."""

    def __init__(self, deltas: list[tuple[str, str]], scope: str) -> None:
        self.deltas = deltas
        self._read = 0
        self._margin = labels.nesting(scope)
        self._kind = ""
        self._closed: list[Block] = []
        self._open = StreamingMarkdown()

    def blocks(self) -> list[Block]:
        for kind, deltas in groupby(self.deltas[self._read :], lambda delta: delta[0]):
            texts = [text for _, text in deltas]
            if kind != self._kind:
                self._closed += self._open.blocks
                self._kind, self._open = kind, _markdown(kind, "", self._margin)
            if kind == "tool_use":
                self._closed += [line(("○ ", WARN), (one_line(name), TOOL), margin=self._margin) for name in texts]
            else:
                self._open.feed("".join(texts))
        self._read = len(self.deltas)
        return self._closed + self._open.blocks


def _markdown(kind: str, text: str, margin: StyledTexts) -> StreamingMarkdown:
    if kind == "thinking":
        return StreamingMarkdown(text, THINKING, [*margin, ("┆ ", MUTED)])
    return StreamingMarkdown(text, margin=margin)


def _body(step: Step) -> Section:
    margin = labels.nesting(step.scope)
    match step:
        case User():
            words = long_text(as_typed(step), margin=margin)
            files = [line((f"+ {one_line(file.label)}", MUTED), margin=margin) for file in step.files]
            return [*words, *files] if files else words
        case Reply():
            return list(_reply_blocks(step.content, margin))
        case Result():
            preview = Block(lambda width: _preview(step, width), [*margin, "  "])
            if not step.files:
                return [preview]
            paths = one_line(", ".join(file.path for file in step.files))
            return [preview, line((f"{counted(len(step.files), 'file')}: {paths}", MUTED), margin=[*margin, "  "])]
        case Notice() if step.restarts:
            return tinted(step.text, MUTED, [*margin, "  "])
        case Stop() if step.reason != "released":
            partial = tinted(step.partial, THINKING, [*margin, "  ", ("┆ ", MUTED)]) if step.partial else ()
            message = tinted(step.message, BAD if step.failed else WARN, [*margin, "  "])
            return [*message, *partial] if step.reason == "approval" else [*partial, *message]
    return ()


def _reply_blocks(content: list[Json], margin: StyledTexts) -> Iterator[Block]:
    for kind, blocks in groupby(content, lambda block: str(block.get("type"))):
        if kind in ("text", "thinking"):  # citations cut one text into many blocks
            yield from _markdown(kind, "".join(str(block.get(kind) or "") for block in blocks), margin).blocks
        elif kind != "tool_use":
            for block in blocks:
                about = f"{block.get('name', '')} {labels.brief_arguments(block.get('input', {}))}"
                yield line((f"◇ {kind.replace('_', ' ')} {about}", MUTED), margin=margin)


def _preview(result: Result, width: int) -> list[Strip]:
    """The first lines of a result. The inspector has all of it."""
    text = result.text
    style = BAD if result.is_error else MUTED
    room = width * _PREVIEW_LINES
    if failure := failure_fields(result):  # a traceback or a command's output ends with the cause
        first, *_, last = failure["message"].strip().split("\n")
        return [fit([(one_line(first), style)], (), width), *wrap([(one_line(last, room - width), style)], width)]
    beginning = "\n".join(each for each in text[:room].split("\n") if each.strip())
    lines = wrap([(beginning or "(empty)", style)], width)
    if len(lines) > _PREVIEW_LINES or len(text) > room:
        return [
            *lines[: _PREVIEW_LINES - 1],
            fit([(f"… {counted(len(text), 'character')}", THINKING)], (), width),
        ]
    return lines
