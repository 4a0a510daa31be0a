"""The footer: the keys that apply now. Each can be clicked."""

from collections.abc import Iterable
from itertools import islice

from workbench.tui.key_action import ActionTable, KeyAction
from workbench.tui.lines.blocks import StyledText, StyledTexts, cells_of
from workbench.tui.theme import KEY, MUTED, link
from workbench.tui.view_state import ViewState

# Words by the name of their action.
_WHILE_TYPING = {"send": "send", "step": "step"}
_ON_SKILLS_TAB = {"skill_mode": "mode", "edit": "edit", "edit_outside": "$EDITOR"}

_KEY_LABELS = {"[": "[ ]", "escape": "esc"}
_MOST_HINTS = 8  # on the left; the palette has the rest


def key_hint(key: str, word: str, action: str, *arguments: int | str) -> StyledTexts:
    """A key and its word, which run an action when clicked. The last span is the gap before the next hint."""
    click = link(action, *arguments)
    if not key:
        return [(word, KEY + click), "  "]
    return [(f"{key} ", KEY + click), (word, MUTED + click), "  "]


def footer(
    state: ViewState, actions: ActionTable, width: int, hidden: Iterable[str], *, typing: bool, on_skills: bool
) -> tuple[StyledTexts, StyledTexts]:
    """The footer's left and right ends. `hidden` names the panes that there is no room for."""

    def hint(name: str, word: str) -> StyledTexts:
        return key_hint(_key_label(actions.by_name[name], typing), word, name)

    right: list[StyledText] = []
    if not typing:  # in the box, their keys are text
        for pane in hidden:
            right += hint(pane, pane)
    right += hint("palette", "menu")
    right += hint("help", "help")[:-1]

    left: list[StyledText] = []
    words = _words(state, actions, typing, on_skills)
    for name, word in islice(words.items(), _MOST_HINTS):
        spans = hint(name, word)
        if cells_of([*left, *spans, *right]) <= width - 2:
            left += spans
    return left[:-1], right


def _key_label(action: KeyAction, typing: bool) -> str:
    key = action.shown_chord if typing or not action.keys else action.shown_keys[0]
    return _KEY_LABELS.get(key, key)


def _words(state: ViewState, actions: ActionTable, typing: bool, on_skills: bool) -> dict[str, str]:
    """The word for each action that applies now, the most useful first."""
    words: dict[str, str] = {}
    if on_skills:
        words.update(_ON_SKILLS_TAB)
        if state.is_programs_run:
            del words["skill_mode"]
    else:
        if typing and not state.busy and state.picked_run is None:
            words.update(_WHILE_TYPING)
        for action in actions.listed:
            taken_by_box = typing and action.keys and not action.chord
            word = action.hint(state) if action.hint and not taken_by_box else ""
            if word:
                words.setdefault(action.name, word)
    if typing:
        words.setdefault("escape", "leave box")
    elif not state.debugger.program:
        words.setdefault("message", "type")
    return words
