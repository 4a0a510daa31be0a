"""The box that messages are typed into."""

from textual import events

from workbench.session.steps import User
from workbench.tui.lines.fields import Area
from workbench.tui.view_state import ViewState


class MessageBox(Area):
    """Up on its first line and down on its last go through the messages sent before."""

    def __init__(self, state: ViewState) -> None:
        super().__init__(placeholder="Type a message")
        self.state = state
        self._sent: list[str] = []
        self._recalled: list[str] = []  # earlier messages, and last the draft
        self._position = 0

    async def on_key(self, event: events.Key) -> None:
        """Enter is no binding, since one with priority would overtake the letters that were typed before it."""
        if event.key in ("enter", "ctrl+j", "shift+enter"):
            event.stop()
            event.prevent_default()
            if event.key == "enter":
                await self.run_action("screen.do('send')")
            else:
                self.replace("\n", *self.selection, maintain_selection_offset=False)

    def on_text_area_changed(self) -> None:
        """A second word means that a message is coming, so load the model's SDK while it is typed."""
        if " " in self.document.get_line(0):
            self.state.runtime.model_client.prepare(self.state.runtime.model)

    def take(self) -> None:
        """Its text has been sent."""
        self._sent.append(self.text)
        self._recalled = []
        self.clear()

    def put(self, text: str) -> None:
        self.replace(text, (0, 0), self.document.end)
        self.move_cursor(self.document.end)

    def action_cursor_up(self, select: bool = False) -> None:
        if select or not self.navigator.is_first_wrapped_line(self.cursor_location) or not self._recall(-1):
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if select or not self.navigator.is_last_wrapped_line(self.cursor_location) or not self._recall(1):
            super().action_cursor_down(select)

    def _recall(self, direction: int) -> bool:
        if not self._recalled:
            said = [
                step.text for step in self.state.session.steps.values() if isinstance(step, User) and not step.scope
            ]
            self._recalled = [*reversed(dict.fromkeys(reversed(self._sent + said))), ""]
            self._position = len(self._recalled) - 1
        if not 0 <= self._position + direction < len(self._recalled):
            return False
        self._recalled[self._position] = self.text
        self._position += direction
        self.put(self._recalled[self._position])
        return True
