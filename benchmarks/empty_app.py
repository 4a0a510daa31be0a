"""The least that Textual can do with a key: the unit of the `keys` part."""

from textual.app import App, ComposeResult
from textual.widgets import TextArea


class Empty(App[None]):
    def compose(self) -> ComposeResult:
        yield TextArea("An empty Textual app, with one box to type in.")


Empty().run()
