"""One row of the table of actions. The table itself is in `actions.table`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from workbench.tui.view_state import ViewState

MAIN_GROUP = "Start here"  # the few actions that do the job, which come first everywhere

_SPELLINGS = {
    "question_mark": "?",
    "slash": "/",
    "colon": ":",
    "left_square_bracket": "[",
    "right_square_bracket": "]",
    "plus": "+",
    "minus": "-",
    "left": "←",
    "right": "→",
    "f1": "F1",
}


class KeyAction(NamedTuple):
    function: Callable[..., object]  # takes the main screen, and may be async
    about: str = ""
    chord: str = ""  # works anywhere
    keys: str = ""  # separated by spaces; they work outside the message box
    hint: Callable[[ViewState], str] | None = None  # gives its word in the footer, or "" to leave it out
    needs_idle: bool = False  # refused while the agent runs
    own_loop_only: bool = False  # refused under `attach`
    occasional: bool = False  # the palette lists it only while it has a hint, or when it is searched for

    @property
    def name(self) -> str:
        """How a key binding or a clickable word refers to it."""
        return self.function.__name__

    @property
    def shown_chord(self) -> str:
        return _SPELLINGS.get(self.chord, self.chord)

    @property
    def shown_keys(self) -> list[str]:
        return [_SPELLINGS.get(key, key) for key in self.keys.split()]


class KeySet(NamedTuple):
    """Keys that move one way or another. They share a row of the help, and the palette lists them only in a search."""

    about: str
    actions: list[KeyAction]

    @property
    def shown_chord(self) -> str:
        return " ".join(action.shown_chord for action in self.actions if action.chord)

    @property
    def shown_keys(self) -> list[str]:
        return [key for action in self.actions for key in action.shown_keys]


class ActionTable:
    """The actions in their groups, as the help lists them, and those that only a click can reach."""

    def __init__(self, groups: dict[str, Sequence[KeyAction | KeySet]], click_only: list[KeyAction]) -> None:
        self.groups = groups
        self.rows = [row for group in groups.values() for row in group]
        self.listed: list[KeyAction] = []
        for row in self.rows:
            self.listed += row.actions if isinstance(row, KeySet) else [row]
        self.by_name = {action.name: action for action in [*self.listed, *click_only]}
