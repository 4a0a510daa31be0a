"""The history: a row for each step of the branch in view, and one for each branch that forks from it."""

import re
from bisect import bisect_left
from functools import lru_cache

from textual.strip import Strip

from workbench.analysis.query import QuerySubject
from workbench.loop.actions import describe
from workbench.session.cassette import Cassette
from workbench.session.history import ToolInvocation
from workbench.session.steps import Notice, Reply, Result, Step, User
from workbench.tui import labels
from workbench.tui.lines.blocks import Block, LazySequence, Section, StyledText, StyledTexts, cells_of, fit, line
from workbench.tui.lines.view import LineView
from workbench.tui.panes.pane import Pane
from workbench.tui.panes.welcome import tour
from workbench.tui.theme import ACCENT, BAD, FAINT, MODEL, MUTED, TOOL, link
from workbench.tui.timeline import Timeline, is_sample, is_side_call, is_subagent
from workbench.tui.view_state import ViewState
from workbench.util.text import counted, one_line

_TITLE_CELLS = 60  # figures give way to this much of a title
_MARKS_WITH_A_SIGN = ("edited", "inferred error")  # of a result, whose row begins with ✎ or ~✗
_LONG_PATH = re.compile(r"(?<![^\s\"'=])~?(?:/[\w.@-]+){2,}(?=/[\w.@-])")  # up to its last part
_EMPHASIS = re.compile(r"`|\*\*|^#+ ")

_cached_fit = lru_cache(maxsize=256)(fit)  # a fork or a new step leaves most rows as they were


class _HistoryRows(LineView):
    """A list whose cursor is the screen's selection."""

    def __init__(self, state: ViewState) -> None:
        super().__init__(listing=True)
        self.state = state

    def action_move(self, count: int) -> None:
        self.state.move(count)


class HistoryPane(Pane):
    def __init__(self, state: ViewState) -> None:
        super().__init__("1 History", state, _HistoryRows(state))
        self._timeline: Timeline | None = None
        self._shown: object = None

    def update(self) -> None:
        state, timeline, matches = self.state, self.state.timeline, self.state.matches
        shown = timeline, state.picked, self.view.size
        if shown == self._shown:  # as in each frame of a streaming reply
            return
        self._shown = shown
        if timeline is not self._timeline:
            self._timeline = timeline
            if not timeline.steps and matches is None:
                self.view.document = [self._section(timeline, 0), tour(state)]
            elif matches is None:
                self.view.document = LazySequence(timeline.last + 1, lambda index: self._section(timeline, index))
            else:
                self.view.document = LazySequence(len(matches), lambda row: [self._row(timeline, matches[row])])
            self._update_subtitle()
        self.view.tailing = state.picked is None and matches is None
        if matches is None:
            self.view.point_at(state.index)
        else:
            self.view.point_at(bisect_left(matches, state.index) if matches else None)

    def _update_subtitle(self) -> None:
        state, branches = self.state, self.state.timeline.branches
        subtitle = ""
        if state.matches is not None:
            subtitle = counted(len(state.matches), "match")
        elif is_sample(state.branch):
            subtitle = "a sample"
        elif is_side_call(state.branch):
            subtitle = "a side call"
        elif len(branches) > 1:
            subtitle = f"branch {branches.index(state.branch) + 1} of {len(branches)}"
        if subtitle != (self.border_subtitle or ""):
            self.border_subtitle = subtitle

    def _section(self, timeline: Timeline, index: int) -> Section:
        """An item's row, below those of the branches that fork just before it."""
        rows: list[Block] = []
        if index <= timeline.shown:
            previous_id = timeline.steps[index - 1].id if index else 0
            rows += _fork_rows(timeline, previous_id)
        if timeline.is_listed(index):
            rows.append(self._row(timeline, index))
        return rows

    def _row(self, timeline: Timeline, index: int) -> Block:
        item = timeline[index]
        if item is None:
            return line(_number(timeline, None), self._what_is_next())
        has_breakpoint = self._breaks_at(timeline.invocation(item))
        title = _with_short_paths(_title(timeline, item))
        if isinstance(item, ToolInvocation):
            may_have_run = not self.state.busy and timeline.session.writes.may_have_run(item.call)
            mark = ("may have run", BAD) if may_have_run else ("waiting", MUTED)
            return line(_number(timeline, None, has_breakpoint), *labels.nesting(item.call.scope), *title, right=[mark])
        left = [_number(timeline, item, has_breakpoint), *labels.nesting(item.scope), *title]
        marks = labels.marks(timeline, item)
        return Block(lambda width: [_with_figures(left, _marks_to_show(item, left, marks, width), item, width)])

    def _breaks_at(self, invocation: ToolInvocation | None) -> bool:
        breakpoints = self.state.debugger.breakpoints
        if invocation is None or not breakpoints:
            return False
        subject = QuerySubject(invocation.result, invocation, Cassette(self.state.session, self.state.timeline.history))
        return any(query.holds(subject) for query in breakpoints)

    def _what_is_next(self) -> StyledText:
        state = self.state
        if state.replay:
            return f"▶ {counted(state.timeline.steps[-1].number, 'step')} recorded", MUTED
        if state.busy:
            action = state.progress.action
            return f"● {one_line(describe(action)) if action else 'working'}…", ACCENT
        status = state.status
        if status.state == "ended":
            return "■ the log ends here", MUTED
        text = labels.next_text(status)
        if status.can_advance:
            return f"▶ {text}", ACCENT
        if status.state == "ready":
            return f"▶ {text}", MUTED
        if status.state in ("running", "stepping"):
            return f"● {text}", MUTED
        return f"■ {text}", MUTED

    def on_line_view_chosen(self, chosen: LineView.Chosen) -> None:
        matches = self.state.matches
        if self.state.timeline.steps:  # until then it shows the tour
            self.state.select(chosen.section if matches is None else matches[chosen.section])


def _title(timeline: Timeline, item: Step | ToolInvocation) -> StyledTexts:
    """A row's words. It spends none on the model's name, or on repeating the row above."""
    if isinstance(item, Reply) and _is_only_a_call(item):
        call = item.calls[0]
        return [("→ ", MODEL), (one_line(call.name), TOOL), " ", (labels.brief_arguments(call.input), MUTED)]
    if isinstance(item, Reply):
        said = _EMPHASIS.sub("", one_line(item.text)) or one_line(", ".join(call.name for call in item.calls))
        return [("◆ " if item.text.strip() else "→ ", MODEL), said or "nothing"]
    invocation = timeline.invocation(item)
    if isinstance(item, Result) and invocation:
        reply = invocation.call.reply
        if _is_only_a_call(reply) and item.number == reply.number + 1:
            mark = labels.sign(item, inferred_error=invocation.has_inferred_error)
            return [mark, " ", (one_line(item.text) or "(empty)", MUTED)]
    return labels.title(timeline, item)


def _with_short_paths(title: StyledTexts) -> StyledTexts:
    """Cut absolute paths to their last part. Otherwise a coding agent's rows all show the same first folders."""
    return [span if isinstance(span, str) else (_LONG_PATH.sub("…", span[0]), span[1]) for span in title]


def _is_only_a_call(reply: Reply) -> bool:
    return len(reply.calls) == 1 and not reply.text.strip()


def _fork_rows(timeline: Timeline, step_id: int) -> list[Block]:
    """A row for each branch that forks after a step. Samples share one."""
    indexes = timeline.fork_points.get(step_id, [])
    rows = []
    samples = 0
    for index in indexes:
        branch = timeline.session.branches[index]
        if is_sample(branch):
            samples += 1
        elif is_subagent(branch) and branch.steps[0].parent == step_id:
            rows += _subagent_rows(timeline, index)
        else:
            rows.append(_fork_row(timeline, index))
    if samples:
        label = f"├ {counted(samples, 'sample')}"
        rows.append(line(_number(timeline, None), (label, MUTED + link("show_samples", step_id))))
    return rows


def _subagent_rows(timeline: Timeline, index: int) -> list[Block]:
    """The steps of a sub-agent that has a branch of its own, shown under its call. Its number is a link to it."""
    branch = timeline.session.branches[index]
    inner = Timeline(timeline.session, None, {}, branch)
    rows = []
    for step in branch.steps:
        if isinstance(step, User | Notice | Reply | Result):
            parts = [_number(timeline, None), *labels.nesting(step.scope), *labels.title(inner, step)]
            rows.append(line(*parts, right=[(f"#{index + 1}", MUTED + link("show_branch", index))]))
        for other in timeline.fork_points.get(step.id, []):
            if is_subagent(timeline.session.branches[other]):
                rows += _subagent_rows(timeline, other)
    return rows


def _fork_row(timeline: Timeline, index: int) -> Block:
    def layout(width: int) -> list[Strip]:
        branch = timeline.session.branches[index]
        label = f"├ {labels.branch_name(timeline.session, branch)}: {labels.branch_ending(branch)}"
        return [fit([_number(timeline, None), (label, MUTED + link("show_branch", index))], (), width)]

    return Block(layout)


def _number(timeline: Timeline, step: Step | None, has_breakpoint: bool = False) -> StyledText:
    """The first column: a step's number, if it has one, and the mark of a breakpoint."""
    highest = timeline.steps[-1].number if timeline.steps else 0
    digits = max(len(str(highest)), 2)
    number = step.number if step and step.numbered else ""
    if has_breakpoint:
        return f"{number:>{digits}}●", BAD
    return f"{number:>{digits}} ", MUTED if number else FAINT


def _marks_to_show(step: Step, left: StyledTexts, marks: StyledTexts, width: int) -> StyledTexts:
    """Leave out a mark that repeats the row's sign, if it would cut the words short."""
    if not marks or not isinstance(step, Result) or cells_of([*left, " ", *labels.joined(marks, " ")]) <= width:
        return marks
    return [mark for mark in marks if mark[0] not in _MARKS_WITH_A_SIGN]


def _with_figures(left: StyledTexts, marks: StyledTexts, step: Step, width: int) -> Strip:
    """Lay out a row with its marks and as many of its figures as fit. The last figure is the first to go."""
    right = list(marks)
    taken = cells_of(labels.joined(right, " ")) + min(cells_of(left), _TITLE_CELLS)
    figures = labels.figures(step) if taken < width else []
    while figures and len(" ".join(figures)) + 2 > width - taken:
        figures = figures[:-1]
    right.append((" ".join(reversed(figures)), MUTED))
    return _cached_fit(tuple(left), tuple(labels.joined(right, " ")), width)
