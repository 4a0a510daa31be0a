"""Finding a file's lines in text that has changed them on the way, and making an edit of the file in that text.

The lines may be numbered, trimmed, JSON-escaped, the items of a JSON list, or cut short.
"""

import json
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from workbench.sources.templates import CannotPatch, refill
from workbench.util.align import common_start, gaps

# What may stand between two lines, and whether the lines are then escaped as in JSON.
_SEPARATORS = [
    (re.compile(r"\r?\n"), False),
    (re.compile(r"(?:\\r)?\\n"), True),
    (re.compile(r'(?:\\r)?(?:\\n)?",\s*"'), True),
]
_NUMBER = re.compile(r"( *\d+)(\t|\\t|→|\\u2192|[:.)] ?| *\| ?| {1,2})")
_ESCAPED_MARK = re.compile(r'\\[\\"]')
_MIN_ANCHOR_CHARS = 8  # a shorter line, such as "---", says nothing about where a file is
_MIN_CUT_CHARS = 4
_WORD = re.compile(r"\s*\S+|\s+")
_MAX_DRIFT = 0.25  # the share of its words in which a text may differ and still count as the one that was edited


def _spell(text: str, *, escaped: bool, like: str) -> str:
    return json.dumps(text, ensure_ascii="\\u" in like)[1:-1] if escaped else text


def spellings(source: str, like: str) -> Iterator[str]:
    """Yield the ways in which the text `like` may hold `source` whole."""
    for escaped, ending in product((False, True), ("\n", "\r\n")):
        yield _spell(source.replace("\n", ending), escaped=escaped, like=like)


@dataclass
class PlacedLines:
    """Where the lines of a file are in a text."""

    bounds: list[tuple[int, int]]  # the offsets of each line of the stretch, without its number
    position_of: dict[int, int]  # by a line's index in the file: its index in `bounds`
    separator: re.Pattern[str]
    escaped: bool
    numbered: bool
    cut: bool = False  # the last line is not whole

    @property
    def start(self) -> int:
        return self.bounds[0][0]

    @property
    def end(self) -> int:
        return self.bounds[-1][1]


def place_lines(text: str, source: str) -> PlacedLines | None:
    """Find as many of the lines of `source` in `text` as any one layout explains."""
    lines = source.split("\n")
    found = []
    for (separator, escaped), numbered in product(_SEPARATORS, (False, True)):
        if placed := _place(text, lines, separator, escaped=escaped, numbered=numbered):
            found.append(placed)
    return max(found, key=lambda placed: len(placed.position_of), default=None)


def equal_pairs(left: Sequence[Hashable], right: Sequence[Hashable]) -> dict[int, int]:
    """Align two sequences, and return the position on the right of each item on the left that has one."""
    pairs: dict[int, int] = {}
    x = y = 0
    for removed, added in [*gaps(left, right), (range(len(left), len(left)), range(len(right), len(right)))]:
        pairs.update(zip(range(x, removed.start), range(y, added.start), strict=True))
        x, y = removed.stop, added.stop
    return pairs


def _place(
    text: str, lines: list[str], separator: re.Pattern[str], *, escaped: bool, numbered: bool
) -> PlacedLines | None:
    wanted = [_spell(line.strip(), escaped=escaped, like=text) for line in lines]
    bounds = _line_bounds(text, separator, numbered=numbered)
    pieces = [text[start:end].strip() for start, end in bounds]
    pairs = equal_pairs(wanted, pieces)
    anchors = [line for line in pairs if len(wanted[line]) >= _MIN_ANCHOR_CHARS]
    if not anchors:  # the first and the last line may share theirs with a wrapper
        candidates = (max(wanted, key=len), wanted[0], wanted[-1])
        anchor = next((line for line in candidates if len(line) >= _MIN_ANCHOR_CHARS and line in text), None)
        if anchor is None:
            return None
        offset = text.index(anchor)
        piece = next((position for position, (_, end) in enumerate(bounds) if end > offset), 0)
        bounds[piece] = offset, offset + len(anchor)
        anchors = [wanted.index(anchor)]
        pairs = {anchors[0]: piece}
    kept = {line: piece for line, piece in pairs.items() if anchors[0] <= line <= anchors[-1]}

    line, piece = anchors[0] - 1, pairs[anchors[0]] - 1
    while min(line, piece) >= 0 and pieces[piece].endswith(wanted[line]):
        if pieces[piece] == wanted[line]:
            kept[line] = piece
        else:
            if wanted[line]:
                kept[line] = piece
                bounds[piece] = text.rindex(wanted[line], *bounds[piece]), bounds[piece][1]
            break
        line, piece = line - 1, piece - 1

    cut = False
    line, piece = anchors[-1] + 1, pairs[anchors[-1]] + 1
    while line < len(wanted) and piece < len(pieces) and pieces[piece] == wanted[line]:
        kept[line] = piece
        line, piece = line + 1, piece + 1
    if line < len(wanted) and piece < len(pieces) and wanted[line]:
        shared = common_start(pieces[piece], wanted[line])
        if shared >= min(_MIN_CUT_CHARS, len(wanted[line]), max(1, len(pieces[piece]))):
            kept[line] = piece
            bounds[piece] = bounds[piece][0], text.index(pieces[piece], bounds[piece][0]) + shared
            cut = shared < len(wanted[line])

    first, last = min(kept.values()), max(kept.values())
    positions = {line: piece - first for line, piece in sorted(kept.items())}
    return PlacedLines(bounds[first : last + 1], positions, separator, escaped, numbered, cut)


def _without_escaped_marks(text: str) -> str:
    """Blank out JSON's escaped backslashes and quotes, which could pass for part of a separator. Offsets stay."""
    return _ESCAPED_MARK.sub("__", text)


def _line_bounds(text: str, separator: re.Pattern[str], *, numbered: bool) -> list[tuple[int, int]]:
    bounds = []
    start = 0
    separators = separator.finditer(_without_escaped_marks(text))
    for end, following in [*(found.span() for found in separators), (len(text), 0)]:
        number = _NUMBER.match(text, start, end) if numbered else None
        bounds.append((number.end() if number else start, end))
        start = following
    return bounds


def patched(text: str, old: str, new: str, *, escaped: bool = False) -> str:
    """Return `text`, which was made from `old`, as it would be made from `new`. Raises `CannotPatch`.

    `escaped` says that the text lies inside a JSON string, which a plain line does not show by itself.
    """
    if old == new:
        return text
    versions = list(zip(spellings(old, text), spellings(new, text), strict=True))
    for before, after in versions[2:] if escaped else versions:
        if before == text:
            return after
    refilled = refill(text, old, new)
    if refilled is not None:
        return refilled
    placed = place_lines(text, old)
    if placed is None:
        raise CannotPatch("has changed, and its old text cannot be told apart in the recording")
    lines = [text[start:end] for start, end in placed.bounds]
    new_lines = [_spell(line, escaped=placed.escaped or escaped, like=text) for line in new.split("\n")]
    old_lines = old.split("\n")
    for removed, added in reversed(list(gaps(old_lines, new.split("\n")))):
        _apply_hunk(lines, placed, old_lines, removed, new_lines[added.start : added.stop])
    return text[: placed.start] + _joined(lines, placed, text) + text[placed.end :]


def merged(text: str, old: str, new: str) -> str | None:
    """Make the edit from `old` to `new` in a text that has drifted from `old`, as a prompt with the time in it does.

    Lines are patched, or words where the edit and the drift share a line. None if it has drifted too far to be `old`.
    """
    old_words = _WORD.findall(old)
    drift = gaps(old_words, _WORD.findall(text))
    if sum(max(len(was), len(now)) for was, now in drift) > _MAX_DRIFT * len(old_words):
        return None
    old_lines, new_lines, lines = (each.split("\n") for each in (old, new, text))
    drifted = {line for was, _ in gaps(old_lines, lines) for line in was}
    if all(drifted.isdisjoint(was) for was, _ in gaps(old_lines, new_lines)):
        return "\n".join(_merged_items(lines, old_lines, new_lines))
    return "".join(_merged_items(_WORD.findall(text), old_words, _WORD.findall(new)))


def _merged_items(items: list[str], old: list[str], new: list[str]) -> list[str]:
    drift = list(gaps(old, items))

    def moved(position: int) -> int:
        return position + sum(len(now) - len(was) for was, now in drift if was.stop <= position)

    for was, now in reversed(list(gaps(old, new))):
        items[moved(was.start) : moved(was.stop)] = new[now.start : now.stop]
    return items


def _apply_hunk(lines: list[str], placed: PlacedLines, old: list[str], removed: range, added: list[str]) -> None:
    """Change `lines` in place. What lies beyond a cut was never sent, so an edit there changes nothing."""
    first, last = min(placed.position_of), max(placed.position_of)
    before_cut = first > 0 and removed.stop <= first
    after_cut = (last < len(old) - 1 or placed.cut) and removed.start > last
    if before_cut or after_cut:
        return
    shown = [line for line in removed if first <= line <= last]
    if len(shown) < len(removed):
        added = added[shown[0] - removed.start :][: len(shown)]
    if placed.cut and last in shown and added:
        added = [*added[:-1], added[-1][: len(lines[-1])].rstrip("\\")]

    positions = [placed.position_of[line] for line in shown if line in placed.position_of]
    lost = [line for line in shown if line not in placed.position_of and old[line].strip()]
    if positions and not lost and positions[-1] - positions[0] == len(positions) - 1:
        lines[positions[0] : positions[-1] + 1] = added
    elif not positions and not lost and removed.start - 1 in placed.position_of:
        position = placed.position_of[removed.start - 1] + 1
        lines[position:position] = added
    elif not positions and not lost and removed.stop in placed.position_of:
        position = placed.position_of[removed.stop]
        lines[position:position] = added
    else:
        raise CannotPatch("has changed in a line that cannot be found in the recorded text")


def _joined(lines: list[str], placed: PlacedLines, text: str) -> str:
    """Join lines as the text did, and number them anew. The first one's number comes before the stretch."""
    between = placed.separator.search(_without_escaped_marks(text), placed.start)
    if between is None:
        return ("\\n" if placed.escaped else "\n").join(lines)
    number = _NUMBER.match(text, between.end()) if placed.numbered else None
    if number is None:
        return between[0].join(lines)
    width = len(number[1]) if number[1].startswith(" ") else 0
    later = (f"{between[0]}{count:>{width}}{number[2]}{line}" for count, line in enumerate(lines[1:], int(number[1])))
    return "".join([*lines[:1], *later])
