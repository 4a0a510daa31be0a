"""The only module that uses PRIVATE NAMES OF TEXTUAL. Check each of them when Textual is upgraded.

They are `App._handle_exception`, `App._fatal_error`, `App._exit_renderables`, `App._notifications`,
`App._unnotify`, `Widget._bindings` and `keys._character_to_key`.
"""

from typing import Any

from rich.text import Text
from textual.app import App
from textual.keys import _character_to_key
from textual.widget import Widget


def key_name(character: str) -> str:
    """What bindings call the key of a character, such as "slash"."""
    return _character_to_key(character)


def bound_actions(widget: Widget, key: str) -> list[str]:
    """The actions that a widget itself binds to a key, whether or not it has the focus."""
    return [binding.action for binding in widget._bindings.key_to_bindings.get(key, ())]


def is_toast_showing(app: App[Any], message: str) -> bool:
    return any(notification.message == message for notification in app._notifications)


def dismiss_notices(app: App[Any]) -> None:
    """Take away the toasts, except those that tell of a problem."""
    for notification in list(app._notifications):
        if notification.severity != "error":
            app._unnotify(notification)


class CrashReportingApp(App[None], inherit_bindings=False):
    """An app that prints its own report of a crash. Textual's shows local variables, and those may hold keys."""

    def crash_report(self, error: Exception) -> str:
        raise NotImplementedError

    def _handle_exception(self, error: Exception) -> None:
        cause = getattr(error, "error", error)  # a worker's failure wraps the real one
        self._exit_renderables.append(Text(self.crash_report(cause)))
        super()._handle_exception(error)

    def _fatal_error(self) -> None:
        self.panic()

    def panic(self, *renderables: Any) -> None:
        if self._exit_renderables:  # our report is there, so Textual's is dropped
            super().panic()
        else:
            super().panic(*renderables)
