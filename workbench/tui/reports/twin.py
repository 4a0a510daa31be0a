"""A failed run beside a passing one. They are never worded alike, so the calls stand out and the talk is dim."""

from rich.style import Style
from textual.strip import Strip

from workbench.analysis.diff import DiffEntry, DiffRow
from workbench.analysis.query import as_text
from workbench.tui.labels import sign
from workbench.tui.lines.blocks import (
    Block,
    Section,
    StyledText,
    StyledTexts,
    fit,
    hanging,
    heading,
    side_by_side,
    wrap,
)
from workbench.tui.theme import ACCENT, BAD, FAINT, GOOD, MODEL, MUTED, PLAIN, STRONG, THINKING, TOOL, WARN
from workbench.util.text import excerpt, one_line

_RULE_CELLS = 3
_VALUE_CHARS = 140
_SAME_VALUE_CHARS = 40
_TALK_CHARS = 200
_DIFFERENCES = {
    "tool": "another tool",
    "arguments": "other arguments",
    "result": "another result",
    "left only": "only the failed run makes it",
    "right only": "only the passing run makes it",
}


def two_sides(left: StyledTexts, right: StyledTexts) -> Block:
    """One line with a text above each side."""

    def layout(width: int) -> list[Strip]:
        half = _half(width)
        return side_by_side([[fit(left, (), half)], [fit(right, (), half)]], [half, half], (" │ ", FAINT))

    return Block(layout)


def twin_row(row: DiffRow, *, is_first_difference: bool) -> Section:
    stands_out = row.is_differing_call or is_first_difference
    rule: StyledText = (" ┃ ", WARN) if stands_out else (" │ ", FAINT)

    def layout(width: int) -> list[Strip]:
        half = _half(width)
        sides = [_side(row.left, row.right, BAD, half), _side(row.right, row.left, GOOD, half)]
        return side_by_side(sides, [half, half], rule)

    if not is_first_difference:
        return [Block(layout)]
    if row.is_differing_call:
        return [heading("The first call that differs", (_DIFFERENCES[row.difference], WARN)), Block(layout)]
    return [heading("The calls are the same", ("the words first differ here", WARN)), Block(layout)]


def _half(width: int) -> int:
    return max((width - _RULE_CELLS) // 2, 8)


def _side(entry: DiffEntry | None, other: DiffEntry | None, highlight: Style, width: int) -> list[Strip]:
    if entry is None:
        return [Strip([])]
    number = f"{entry.number:>3} {'│ ' * entry.step.depth}"
    room = max(width - len(number), 4)
    if entry.invocation is None:
        speaker = entry.title, ACCENT if entry.kind == "message" else MODEL
        return hanging([(number, MUTED)], [fit([speaker, " ", (one_line(entry.body, _TALK_CHARS), MUTED)], (), room)])

    if entry.is_thought:
        thought = one_line(" ".join(_arguments(entry).values()), _TALK_CHARS)
        return hanging([(number, MUTED)], [fit([("think ", MODEL), (thought, THINKING)], (), room)])

    result = entry.result
    is_inferred = entry.invocation.has_inferred_error
    mark = sign(result, inferred_error=is_inferred)
    is_error = is_inferred or (result is not None and result.is_error)
    lines = wrap([mark, " ", *_call_spans(entry, other, highlight)], room)
    if entry.body:
        shown = excerpt(entry.body, other.body if other else entry.body, room - 4)
        lines.append(fit([("  → ", FAINT), (shown, WARN if is_error else MUTED)], (), room))
    return hanging([(number, MUTED)], lines)


def _call_spans(entry: DiffEntry, other: DiffEntry | None, highlight: Style) -> StyledTexts:
    """A call's tool and arguments. Those that the other run's call does not share come first, and are highlighted."""
    assert entry.invocation
    call = entry.invocation.call
    arguments = _arguments(entry)
    if not (other and other.invocation and other.invocation.call.name == call.name):
        listed = " ".join(f"{name}={text}" for name, text in arguments.items())
        return [(call.name, highlight + STRONG), (f" {one_line(listed, _VALUE_CHARS)}", PLAIN)]
    theirs = _arguments(other)
    spans: list[StyledText] = [(call.name, TOOL + STRONG)]
    same = []
    for name, text in arguments.items():
        if theirs.get(name) == text:
            same.append(f"{name}={one_line(text, _SAME_VALUE_CHARS)}")
        else:
            spans += [f" {name}=", (excerpt(text, theirs.get(name, text), _VALUE_CHARS), highlight + STRONG)]
    return [*spans, (f" {one_line(' '.join(same), _VALUE_CHARS)}", MUTED)]


def _arguments(entry: DiffEntry) -> dict[str, str]:
    given = entry.invocation.call.input if entry.invocation else {}
    if not isinstance(given, dict):
        given = {"input": given}
    return {name: as_text(value) for name, value in given.items()}
