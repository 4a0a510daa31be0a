"""The help: the table of actions, the marks and the query language."""

from collections.abc import Sequence

from rich.style import Style
from textual.strip import Strip

from workbench.tui.key_action import ActionTable, KeyAction, KeySet
from workbench.tui.lines.blocks import (
    BLANK,
    Block,
    LineDocument,
    Section,
    StyledTexts,
    hanging,
    heading,
    paragraph,
    side_by_side,
    table,
    wrap,
)
from workbench.tui.theme import ACCENT, BAD, GOOD, KEY, MODEL, MUTED, TOOL, WARN

_KEY_CELLS = 15
_WIDTH_FOR_COLUMNS = 140
_GUTTER = "    "
_QUERY_WORDS = [
    ("tool:get_*  skill:refunds", "a call of that tool, a load of that skill"),
    ("input.order_id:ORD-1*", "a call with that argument"),
    ("is:write  is:diverged", "a write, the call that leaves the recording"),
    ("repeat:>2  cost:>0.50", "the same call again, the cost so far"),
    ("is:error  is:edited  time:>2", "a result that failed, was edited, took seconds"),
    ("said:sorry", "text in a reply"),
    ("meta.reward:0  meta.score:<0.5", "a field of the run's record"),
    ("lost  -is:error", "any text; all words must hold, and - negates"),
]
_MARKS: list[tuple[StyledTexts, str]] = [
    ([("✓ ", GOOD), ("✗ ", BAD), ("○ ", WARN), ("✎", WARN)], "a call that was answered, failed, waits, was edited"),
    ([("◆ →", MODEL)], "a reply that says something; one that only calls a tool"),
    ([("~✗", BAD)], "a result whose text reads like an error, though the log does not mark it as one"),
    ([("├ ", MUTED), ("╰", WARN)], "another branch forks here; this branch begins here"),
    ([("│", MODEL)], "a step of a sub-agent"),
    ([("↻", ACCENT)], "the agent was reloaded"),
    ([("stale", WARN)], "today's files would send the model something else here"),
    ([("expired", WARN)], "a result that is older than its tool's ttl; the model was told so"),
    ([("■ ", WARN), ("●", BAD)], "the run stopped; a breakpoint holds here"),
]

QUERY_HELP: LineDocument = [
    [table([[[(words, TOOL)], [(about, MUTED)]] for words, about in _QUERY_WORDS], headed=False)]
]
BUDGET_HELP = "A budget is model calls or dollars: 40 calls, or $0.50."


def _group(name: str, rows: Sequence[KeyAction | KeySet]) -> Section:
    """A group's heading and rows. Actions that have no key come last."""
    with_keys = [each for each in rows if each.shown_keys or each.shown_chord]
    blocks = [_row((" ".join([*each.shown_keys, each.shown_chord]).strip(), KEY), each.about) for each in with_keys]
    blocks += [_row(("in the menu", MUTED), each.about) for each in rows if each not in with_keys]
    return [heading(name), *blocks]


def _row(keys: tuple[str, Style], about: str) -> Block:
    text, style = keys
    return Block(lambda width: hanging([(text.ljust(_KEY_CELLS), style)], wrap([about], max(width - _KEY_CELLS, 1))))


def _in_columns(sections: list[Section]) -> Block:
    """Put the sections one below the other or, where there is room, the second half beside the first."""

    def stacked(part: list[Section], width: int) -> list[Strip]:
        return [strip for section in part for block in section for strip in block.lines(width)]

    def layout(width: int) -> list[Strip]:
        if width < _WIDTH_FOR_COLUMNS:
            return stacked(sections, width)
        half, middle = (width - len(_GUTTER)) // 2, len(sections) // 2
        return side_by_side([stacked(sections[:middle], half), stacked(sections[middle:], half)], [half, half], _GUTTER)

    return Block(layout)


def help_page(actions: ActionTable) -> LineDocument:
    intro = "Letters work outside the message box, which escape leaves. ↑ ↓, page keys, home and end move in a pane."
    keys = _in_columns([_group(name, rows) for name, rows in actions.groups.items()])
    marks = table([[spans, [about]] for spans, about in _MARKS], headed=False)
    mouse = paragraph("Click a step, a branch, a tab or a key in the footer. Drag over text to copy it.")
    return [
        [paragraph((intro, MUTED)), keys],
        [heading("Marks"), marks],
        [heading("Queries")],
        *QUERY_HELP,
        [heading("Mouse"), mouse, BLANK],
    ]
