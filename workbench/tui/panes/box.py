"""The box that messages are typed into."""

from pathlib import Path

from textual import events
from textual.content import Content

from workbench.session.steps import User
from workbench.tui.lines.fields import Area
from workbench.tui.view_state import ViewState
from workbench.util.text import one_line

_NAMES_LISTED = 12


class MessageBox(Area):
    """The message being typed.

    Up on its first line goes to the messages sent before. Down goes to the first screen's questions, and then its runs.
    """

    def __init__(self, state: ViewState) -> None:
        super().__init__(placeholder="Type a message. @ attaches a file")
        self.state = state
        self._sent: list[str] = []
        self._recalled: list[str] = []  # earlier messages, the draft, and in a new session the questions
        self._position = 0  # in those or, past their end, in the recent runs

    async def on_key(self, event: events.Key) -> None:
        """Send on enter. A binding with priority would overtake the letters that were typed before it."""
        if event.key in ("enter", "ctrl+j", "shift+enter"):
            event.stop()
            event.prevent_default()
            if event.key == "enter" and self.state.picked_run is not None and not self.text:
                await self.run_action(f"screen.do('open_recent_run', {self.state.picked_run})")
            elif event.key == "enter":
                await self.run_action("screen.do('send')")
            else:
                self.replace("\n", *self.selection, maintain_selection_offset=False)

    def on_text_area_changed(self) -> None:
        """Load the model's SDK while a message is typed. A second word shows that one is coming."""
        if self.text and self.state.picked_run is not None:
            self._recalled = []
            self._pick_run(None)
        if " " in self.document.get_line(0):
            self.state.debugger.preload_model()
        note = self._note_on_files() if "@" in self.text else ""
        if note or self.border_title:
            self.border_title = Content(one_line(note, 300)) if note else None

    @property
    def files(self) -> list[Path]:
        """The files that the message names with `@path`."""
        if "@" not in self.text:
            return []
        from workbench.tui.mentions import mentioned_files

        return mentioned_files(self.text, self.state.debugger.folder)

    def _note_on_files(self) -> str:
        """The names that tab can complete to, or else what will be attached and what will not."""
        from workbench.tui.mentions import completion, missing_files

        folder = self.state.debugger.folder
        found = completion(self._before_cursor, folder)
        if found and found.names != [Path(found.typed).name]:
            return "tab completes: " + "  ".join(found.names[:_NAMES_LISTED])
        notes = [f"attaches {path.name}" for path in self.files]
        notes += [f"no file {name}, so it stays text" for name in missing_files(self.text, folder)]
        return " · ".join(notes)

    def complete_path(self) -> bool:
        """Complete the `@path` at the cursor as far as it is certain. Returns whether there is one."""
        from workbench.tui.mentions import completion

        found = completion(self._before_cursor, self.state.debugger.folder)
        if found:
            row, column = self.cursor_location
            start = row, column - len(found.typed)
            self.replace(found.completed, start, (row, column), maintain_selection_offset=False)
        return found is not None

    @property
    def _before_cursor(self) -> str:
        row, column = self.cursor_location
        return self.document.get_line(row)[:column]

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
        has_opened_run = self._position >= len(self._recalled) and self.state.picked_run is None
        if not self._recalled or has_opened_run:
            steps = self.state.session.steps.values()
            messages = self._sent + [step.words for step in steps if isinstance(step, User) and not step.scope]
            newest_first = dict.fromkeys(reversed(messages))  # each only once
            self._recalled = [*reversed(newest_first), ""]
            self._position = len(self._recalled) - 1
        is_first_screen = not self.state.session.steps
        if self.state.picked_run is None:
            if is_first_screen:
                self._recalled += [each for each in self.state.questions if each not in self._recalled]
            self._recalled[self._position] = self.text
        has_draft = "" not in self._recalled  # typing on a run would lose it
        run_count = len(self.state.recent_runs) if is_first_screen and not has_draft else 0
        if not 0 <= self._position + direction < len(self._recalled) + run_count:
            return False
        self._position += direction
        run = self._position - len(self._recalled)
        self.set_text(self._recalled[self._position] if run < 0 else "")
        self._pick_run(None if run < 0 else run)
        return True

    def _pick_run(self, index: int | None) -> None:
        self.state.picked_run = index
        self.state.on_change()
