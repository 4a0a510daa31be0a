"""The help: the table of actions, the marks and the query language."""

from workbench.tui.key_action import ActionTable
from workbench.tui.lines.blocks import (
    BLANK,
    Block,
    LineDocument,
    Section,
    StyledText,
    StyledTexts,
    hanging,
    heading,
    paragraph,
    table,
    wrap,
)
from workbench.tui.theme import ACCENT, BAD, GOOD, KEY, MODEL, MUTED, TOOL, WARN

_KEY_CELLS = 20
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


def _row(keys: StyledText, about: str) -> Block:
    return Block(lambda width: hanging([keys], wrap([about], max(width - _KEY_CELLS, 1))))


def help_page(actions: ActionTable) -> LineDocument:
    intro = "Chords work anywhere, and letters outside the message box. In a pane, ↑ ↓, page keys, home and end move."
    sections: list[Section] = [[paragraph((intro, MUTED))]]
    for name, group in actions.groups.items():
        with_keys = [each for each in group if each.keys or each.chord]
        rows = [_row((f"{' '.join(each.shown_keys):9}{each.shown_chord:11}", KEY), each.about) for each in with_keys]
        rows += [_row((f"{'':9}{'menu':11}", MUTED), each.about) for each in group if each not in with_keys]
        sections.append([heading(name), *rows])
    marks = table([[spans, [about]] for spans, about in _MARKS], headed=False)
    mouse = paragraph("Click a step, a branch, a tab or a key in the footer. Drag over text to copy it.")
    return [*sections, [heading("Marks"), marks], [heading("Queries")], *QUERY_HELP, [heading("Mouse"), mouse, BLANK]]
