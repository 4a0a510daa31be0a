"""The inspector: tabs about the selected step, of which only the one in front is worked out."""

from collections.abc import Callable
from importlib import import_module

from textual.app import ComposeResult

from workbench.session.steps import Result
from workbench.tui.lines.bar import Bar
from workbench.tui.lines.blocks import Document, Span
from workbench.tui.lines.view import LineView
from workbench.tui.panes.pane import Pane
from workbench.tui.tabs.step import step_tab
from workbench.tui.theme import INVERTED, KEY, MUTED, link
from workbench.tui.view_state import ViewState

STEP, SKILLS, OUTPUT = "Step", "Skills", "Output"
Tab = Callable[[ViewState], Document]


def _on_demand(module: str, function: str) -> Tab:
    return lambda state: getattr(import_module(f"workbench.tui.tabs.{module}"), function)(state)


class _Page(LineView):
    grows = False

    def reached_end(self) -> None:
        self.tailing = self.grows


class Inspector(Pane):
    def __init__(self, state: ViewState) -> None:
        self._page = _Page()
        super().__init__("3 Inspector", state, self._page)
        self._bar = Bar()
        self.tabs: dict[str, Tab] = {
            STEP: step_tab,
            "Request": _on_demand("request", "request_tab"),
            "Changes": _on_demand("request", "changes_tab"),
            "Context": _on_demand("request", "context_tab"),
        }
        if debuggee := state.debuggee:
            self.tabs[OUTPUT] = lambda _: debuggee.output_tab()
        else:
            self.tabs[SKILLS] = _on_demand("skills", "skills_tab")
        self.tab = STEP
        self._subject: object = None
        self._timeline: object = None

    def compose(self) -> ComposeResult:
        yield self._bar
        yield self.view

    def open(self, tab: str) -> None:
        self.tab = tab
        self.view.listing = tab == SKILLS
        self.view.tailing = self._page.grows = tab == OUTPUT
        self.view.cursor = 0 if self.view.listing else None
        self.update()

    def turn(self, direction: int) -> None:
        names = list(self.tabs)
        self.open(names[(names.index(self.tab) + direction) % len(names)])

    def update(self) -> None:
        state = self.state
        subject = self.tab, self.tab in (SKILLS, OUTPUT) or (state.timeline.branch, state.index, type(state.selected))
        moved = subject != self._subject
        settled = state.timeline is self._timeline or (self.tab == STEP and isinstance(state.selected, Result))
        if not self.display:
            return
        self._show_tabs()
        if settled and not moved and self.tab != OUTPUT:
            return
        self._subject, self._timeline = subject, state.timeline
        self.view.show(self.tabs[self.tab](state), from_top=moved)

    def _show_tabs(self) -> None:
        spans: list[Span] = []
        roomy = self.size.width > sum(len(name) + 2 for name in self.tabs)
        for name in self.tabs:
            text = "Call" if name == STEP and self.state.timeline.invocation(self.state.selected) else name
            style = (KEY + INVERTED if name == self.tab else MUTED) + link("show_tab", name)
            spans += [(f" {text} ", style)] if roomy else [(text, style), " "]
        self._bar.show(spans)

    def on_resize(self) -> None:
        self._show_tabs()

    def on_line_view_chosen(self, chosen: LineView.Chosen) -> None:
        if self.view.listing:
            self.view.point_at(chosen.section)
