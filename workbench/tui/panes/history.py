"""The history: a row for each step of the branch in view, and one for each branch that turns off it."""

from bisect import bisect_left

from textual.strip import Strip

from workbench.analysis.query import Subject
from workbench.loop.actions import Wait
from workbench.session.cassette import Cassette
from workbench.session.history import ToolInvocation
from workbench.session.steps import Step
from workbench.tui import labels
from workbench.tui.lines.blocks import Block, Lazy, Section, Span, Spans, fit, line, strip_of
from workbench.tui.lines.view import LineView
from workbench.tui.panes.pane import Pane
from workbench.tui.theme import ACCENT, BAD, FAINT, MUTED, link
from workbench.tui.timeline import Timeline, is_sample
from workbench.tui.view_state import ViewState
from workbench.util.text import counted

_TITLE_CELLS = 20  # figures give way to this much of a title


class _Rows(LineView):
    """Its cursor is the desk's selection."""

    def __init__(self, state: ViewState) -> None:
        super().__init__(listing=True)
        self.state = state

    def action_move(self, count: int) -> None:
        self.state.move(count)


class HistoryPane(Pane):
    def __init__(self, state: ViewState) -> None:
        super().__init__("1 History", state, _Rows(state))
        self._timeline: Timeline | None = None
        self._shown: object = None

    def update(self) -> None:
        state, timeline, matches = self.state, self.state.timeline, self.state.matches
        if (shown := (timeline, state.picked, self.view.size)) == self._shown:  # as in each frame of a streaming reply
            return
        self._shown = shown
        if timeline is not self._timeline:
            self._timeline = timeline
            if matches is None:
                self.view.document = Lazy(timeline.last + 1, lambda index: self._section(timeline, index))
            else:
                self.view.document = Lazy(len(matches), lambda n: [self._row(timeline, matches[n])])
            self._describe()
        self.view.tailing = state.picked is None and matches is None
        self.view.point_at(state.index if matches is None else bisect_left(matches, state.index) if matches else None)

    def _describe(self) -> None:
        state, branch, ring = self.state, self.state.session.branch, self.state.timeline.ring
        note = f"branch {ring.index(branch) + 1} of {len(ring)}" if len(ring) > 1 else ""
        if is_sample(branch):
            note = "a sample"
        if state.matches is not None:
            note = counted(len(state.matches), "match")
        if note != (self.border_subtitle or ""):
            self.border_subtitle = note

    def _section(self, timeline: Timeline, index: int) -> Section:
        after = timeline.steps[index - 1].id if 0 < index <= timeline.shown else 0 if index == 0 else None
        others = timeline.turnings.get(after, ()) if after is not None else ()
        rows = [self._turning(timeline, n) for n in others if not is_sample(timeline.session.branches[n])]
        if samples := len(others) - len(rows):
            folded = f"├ {counted(samples, 'sample')}"
            rows.append(line(_number(timeline, None), (folded, MUTED + link("show_samples", after or 0))))
        return [*rows, self._row(timeline, index)] if timeline.is_listed(index) else rows

    def _turning(self, timeline: Timeline, number: int) -> Block:
        def layout(width: int) -> list[Strip]:
            branch, style = timeline.session.branches[number], MUTED + link("show_branch", number)
            name = f"├ {labels.branch_name(timeline.session, branch)}: {labels.branch_ending(branch)}"
            return [fit([_number(timeline, None), (name, style)], (), width)]

        return Block(layout)

    def _row(self, timeline: Timeline, index: int) -> Block:
        item = timeline[index]
        if item is None:
            return line(_number(timeline, None), *self._next())
        step = None if isinstance(item, ToolInvocation) else item
        scope = item.call.scope if isinstance(item, ToolInvocation) else item.scope
        left = [_number(timeline, step, self._breaks_at(timeline.invocation(item))), *labels.nesting(scope)]
        left += labels.title(timeline, item)
        if isinstance(item, ToolInvocation):
            doubtful = not self.state.busy and timeline.session.writes.may_have_run(item.call)
            return line(*left, right=[("may have run", BAD) if doubtful else ("waiting", MUTED)])
        return Block(lambda width: [_with_figures(left, labels.marks(timeline, item), labels.figures(item), width)])

    def _breaks_at(self, invocation: ToolInvocation | None) -> bool:
        if invocation is None:
            return False
        subject = Subject(invocation.result, invocation, Cassette(self.state.session, self.state.timeline.history))
        return any(query.holds(subject) for query in self.state.runtime.breakpoints)

    def _next(self) -> Spans:
        state = self.state
        if state.replay:
            return [(f"▶ {counted(state.timeline.steps[-1].number, 'step')} recorded", MUTED)]
        if state.busy:
            return [(f"● {labels.next_title(state.progress.action) if state.progress.action else 'working'}…", ACCENT)]
        if state.steered:
            return [(state.steered.next_row, ACCENT if state.steered.can_go else MUTED)]
        action = state.next_action
        return [(f"▶ next: {labels.next_title(action)}", MUTED if isinstance(action, Wait) else ACCENT)]

    def on_line_view_chosen(self, chosen: LineView.Chosen) -> None:
        matches = self.state.matches
        self.state.select(chosen.section if matches is None else matches[chosen.section])


def _number(timeline: Timeline, step: Step | None, breaks: bool = False) -> Span:
    digits = max(len(str(timeline.steps[-1].number)) if timeline.steps else 0, 2)
    number = step.number if step and step.numbered else ""
    return (f"{number:>{digits}}●", BAD) if breaks else (f"{number:>{digits}} ", MUTED if number else FAINT)


def _with_figures(left: Spans, marks: Spans, figures: list[str], width: int) -> Strip:
    right: list[Span] = [span for mark in marks for span in (" ", mark)][1:]
    room = width - strip_of(right).cell_length - min(strip_of(left).cell_length, _TITLE_CELLS)
    fitting = next(n for n in range(len(figures), -1, -1) if not n or len(" ".join(figures[:n])) + 2 <= room)
    if fitting:
        right.append((" " * bool(right) + " ".join(reversed(figures[:fitting])), MUTED))
    return fit(left, right, width)
