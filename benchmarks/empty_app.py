"""The least that Textual can do with a key: the unit of the `keys` part."""

from textual.app import App, ComposeResult
from textual.widgets import Input


class Empty(App[None]):
    def compose(self) -> ComposeResult:
        yield Input("An empty Textual app, with one line to type in.", select_on_focus=False)


Empty().run()
