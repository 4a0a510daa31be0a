"""The inspector: tabs about the selected step, of which only the one in front is worked out."""

from textual.app import ComposeResult

from workbench.session.steps import Result
from workbench.tui.lines.bar import Bar
from workbench.tui.lines.blocks import LineDocument, StyledText
from workbench.tui.lines.view import LineView
from workbench.tui.panes.pane import Pane
from workbench.tui.panes.program import output_tab
from workbench.tui.tabs.step import step_tab
from workbench.tui.theme import INVERTED, KEY, MUTED, link
from workbench.tui.view_state import ViewState

STEP = "Step"
REQUEST = "Request"
CHANGES = "Changes"
CONTEXT = "Context"
SKILLS = "Skills"
OUTPUT = "Output"
_FRAME_CELLS = 4  # the border and the margins


class _TabView(LineView):
    grows = False  # whether scrolling to the end makes it follow new text

    def reached_end(self) -> None:
        self.tailing = self.grows


class Inspector(Pane):
    def __init__(self, state: ViewState) -> None:
        self._tab_view = _TabView()
        super().__init__("3 Inspector", state, self._tab_view)
        self._bar = Bar()
        self.tabs = [STEP, REQUEST, CHANGES, CONTEXT, SKILLS]
        if state.debugger.program:
            self.tabs.append(OUTPUT)
        self.tab = STEP
        self._shown_subject: object = None
        self._shown_timeline: object = None
        self._shown_spans: object = ()

    def compose(self) -> ComposeResult:
        yield self._bar
        yield self.view

    @property
    def width_for_tabs(self) -> int:
        """The least width at which every tab's name is whole."""
        return len(" ".join(self.tabs)) + _FRAME_CELLS

    def open(self, tab: str) -> None:
        self.tab = tab
        self.view.listing = tab == SKILLS
        self.view.tailing = self._tab_view.grows = tab == OUTPUT
        self.view.cursor = 0 if self.view.listing else None
        self.update()

    def turn(self, direction: int) -> None:
        """Open the next tab, or the previous one."""
        self.open(self.tabs[(self.tabs.index(self.tab) + direction) % len(self.tabs)])

    def update(self) -> None:
        if not self.display:
            return
        self._show_tabs()
        state = self.state
        subject: object = self.tab
        if self.tab not in (SKILLS, OUTPUT):
            subject = self.tab, state.timeline.branch, state.index, type(state.selected)
        is_new_subject = subject != self._shown_subject
        if is_new_subject or self._may_have_changed():
            self._shown_subject, self._shown_timeline = subject, state.timeline
            self._shown_spans = state.debugger.known_spans(state.selected) if isinstance(state.selected, Result) else ()
            self.view.show(self._document(), from_top=is_new_subject)

    def _may_have_changed(self) -> bool:
        if self.tab == OUTPUT:
            return True
        if self.tab == STEP and isinstance(self.state.selected, Result):  # it is final, and may be huge
            return self.state.debugger.known_spans(self.state.selected) != self._shown_spans
        return self.state.timeline is not self._shown_timeline

    def _document(self) -> LineDocument:
        state = self.state
        if self.tab == STEP:
            return step_tab(state)
        if self.tab == OUTPUT and state.debugger.program:
            return output_tab(state.debugger.program, state.program_output)

        from workbench.tui.tabs import request, skills  # kept out of the first frame

        tabs = {
            REQUEST: request.request_tab,
            CHANGES: request.changes_tab,
            CONTEXT: request.context_tab,
            SKILLS: skills.skills_tab,
        }
        return tabs[self.tab](state)

    def _show_tabs(self) -> None:
        spans: list[StyledText] = []
        has_room = self.size.width > sum(len(name) + 2 for name in self.tabs)
        up_to_open_tab = self.tabs[: self.tabs.index(self.tab) + 1]
        is_cut_off = 0 < self.size.width < len(" ".join(up_to_open_tab)) + 2
        for name in self.tabs[1:] if is_cut_off else self.tabs:
            text = "Call" if name == STEP and self.state.timeline.invocation(self.state.selected) else name
            style = (KEY + INVERTED if name == self.tab else MUTED) + link("show_tab", name)
            spans += [(f" {text} ", style)] if has_room else [(text, style), " "]
        self._bar.show(spans if has_room else spans[:-1])

    def on_resize(self) -> None:
        self._show_tabs()

    def on_line_view_chosen(self, chosen: LineView.Chosen) -> None:
        if self.view.listing:
            self.view.point_at(chosen.section)
