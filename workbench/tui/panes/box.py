"""The box that messages are typed into."""

from textual import events

from workbench.session.steps import User
from workbench.tui.lines.fields import Area
from workbench.tui.view_state import ViewState


class MessageBox(Area):
    """The message being typed. Up on its first line, and down on its last, go through the messages sent before."""

    def __init__(self, state: ViewState) -> None:
        super().__init__(placeholder="Type a message")
        self.state = state
        self._sent: list[str] = []
        self._recalled: list[str] = []  # earlier messages, and last the draft
        self._position = 0

    async def on_key(self, event: events.Key) -> None:
        """Send on enter. A binding with priority would overtake the letters that were typed before it."""
        if event.key in ("enter", "ctrl+j", "shift+enter"):
            event.stop()
            event.prevent_default()
            if event.key == "enter":
                await self.run_action("screen.do('send')")
            else:
                self.replace("\n", *self.selection, maintain_selection_offset=False)

    def on_text_area_changed(self) -> None:
        """Load the model's SDK while a message is typed. A second word shows that one is coming."""
        if " " in self.document.get_line(0):
            self.state.debugger.preload_model()

    def mark_sent(self) -> None:
        """Empty the box, and keep its text for recalling."""
        self._sent.append(self.text)
        self._recalled = []
        self.clear()

    def set_text(self, text: str) -> None:
        self.replace(text, (0, 0), self.document.end)
        self.move_cursor(self.document.end)

    def action_cursor_up(self, select: bool = False) -> None:
        if select or not self.navigator.is_first_wrapped_line(self.cursor_location) or not self._recall(-1):
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if select or not self.navigator.is_last_wrapped_line(self.cursor_location) or not self._recall(1):
            super().action_cursor_down(select)

    def _recall(self, direction: int) -> bool:
        """Show an earlier or a later message. Returns whether there was one."""
        if not self._recalled:
            steps = self.state.session.steps.values()
            messages = self._sent + [step.text for step in steps if isinstance(step, User) and not step.scope]
            newest_first = dict.fromkeys(reversed(messages))  # each only once
            self._recalled = [*reversed(newest_first), ""]
            self._position = len(self._recalled) - 1
        if not 0 <= self._position + direction < len(self._recalled):
            return False
        self._recalled[self._position] = self.text
        self._position += direction
        self.set_text(self._recalled[self._position])
        return True
