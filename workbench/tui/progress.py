"""What is known of work in progress."""

from collections.abc import Callable

from workbench.loop.actions import Action
from workbench.loop.runner import RunObserver


class Progress(RunObserver):
    def __init__(
        self, changed: Callable[[], None], streamed: Callable[[], None], reloaded: Callable[[list[str]], None]
    ):
        self.action: Action | None = None
        self.deltas: list[tuple[str, str]] = []  # a new list for each attempt at a reply
        self.retry = ""  # why the last attempt failed
        self.pausing = False
        self._changed = changed
        self._streamed = streamed
        self._reloaded = reloaded

    def clear(self) -> None:
        self.action, self.deltas, self.retry = None, [], ""

    def on_action(self, action: Action) -> None:
        self.clear()
        self.action = action
        self._changed()

    def on_delta(self, kind: str, text: str, /) -> None:
        self.retry = ""
        self.deltas.append((kind, text))
        self._streamed()

    def on_retry(self, message: str) -> None:
        self.deltas, self.retry = [], message
        self._changed()

    def on_reload(self, changed: list[str]) -> None:
        self._reloaded(changed)
