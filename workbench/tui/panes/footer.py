"""The footer: the keys that apply now. Each can be clicked."""

from collections.abc import Iterable

from workbench.tui.actions import BY_NAME, LISTED
from workbench.tui.lines.blocks import Span, Spans, strip_of
from workbench.tui.theme import KEY, MUTED, link
from workbench.tui.view_state import ViewState

_TYPING = [("send", "send"), ("step", "step")]
_ON_SKILLS = [("skill_mode", "mode"), ("edit", "edit"), ("edit_outside", "$EDITOR")]


def key_hint(key: str, word: str, action: str, *arguments: int | str) -> Spans:
    click = link(action, *arguments)
    return [(f"{key} " if key else "", KEY + click), (word, (MUTED if key else KEY) + click), "  "]


def footer(
    state: ViewState, width: int, hidden: Iterable[str], *, typing: bool, on_skills: bool
) -> tuple[Spans, Spans]:
    """`hidden` names the panes that there is no room for."""

    def hint(name: str, word: str) -> Spans:
        action = BY_NAME[name]
        key = action.shown_chord if typing else (action.shown_keys or [action.shown_chord])[0]
        return key_hint("[ ]" if key == "[" else "esc" if key == "escape" else key, word, name)

    words = dict(_ON_SKILLS if on_skills else _TYPING if typing and not state.busy else ())
    for action in LISTED:
        if not on_skills and (action.chord or not typing or not action.keys) and (word := action.hint(state)):
            words.setdefault(action.name, word)
    if not state.debuggee:
        words.setdefault(*("escape", "leave box") if typing else ("message", "type"))

    right: list[Span] = [span for name in hidden for span in hint(name, name)]
    right += [*hint("palette", "menu"), *hint("help", "help")][:-1]
    left: list[Span] = []
    for name, word in words.items():
        if strip_of([*left, *hint(name, word), *right]).cell_length <= width - 2:
            left += hint(name, word)
    return left[:-1], right
