"""Blocks: pieces of a document that turn into lines once a width is known.

All text reaches the screen through this module, which spells out control characters and reads no markup.
A `Strip` is Textual's type for one line of styled text. Widths are in terminal cells.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, TypeVar

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from workbench.analysis.changes import indented_json
from workbench.tui.theme import ACCENT, BAD, FAINT, GOOD, MODEL, MUTED, PLAIN, STRONG, TOOL, WARN
from workbench.util.text import visible

T = TypeVar("T")
StyledText = str | tuple[str, Style]  # a piece of text, plain or with a style
StyledTexts = Sequence[StyledText]

_CHUNK_CHARS = 512
_UNBROKEN_CHARS = 16 * _CHUNK_CHARS  # a very long line is cut at multiples of this, so that no chunk is large
_INSIDE_A_CHARACTER = range(0x80, 0xC0)  # UTF-8's continuation bytes
_COLUMN_GAP = "  "
_JSON_START = re.compile(r'[\[{]\s*["{\[\]}]|\[\n')
_JSON_TOKEN = re.compile(
    r'(?P<key>"(?:[^"\\\n]|\\.)*")(?=:)'
    r'|(?P<string>"(?:[^"\\\n]|\\.)*"?)'  # a chunk may end before the closing quote
    r"|(?P<number>-?\d[\d.eE+-]*)"
    r"|\b(?P<constant>true|false|null)\b"
)
_JSON_STYLES: dict[str | None, Style] = {"key": ACCENT, "string": GOOD, "number": WARN, "constant": MODEL}
_DIFF_STYLES = {"+": GOOD, "-": BAD, "@": TOOL, "…": MUTED}
_console = Console(color_system=None)


class Block:
    """A piece of a document, such as a paragraph or a table.

    `layout` takes a width and returns the lines. `margin` goes before each of them.
    """

    def __init__(self, layout: Callable[[int], list[Strip]], margin: StyledTexts = ()) -> None:
        self._layout = layout
        self._margin = margin
        self._width = 0
        self._lines: list[Strip] = []

    def lines(self, width: int) -> list[Strip]:
        """Return the block's lines at this width. They are cached until the width changes."""
        if width != self._width:
            margin = strip_of(self._margin)
            lines = self._layout(max(width - margin.cell_length, 2))
            if self._margin:
                lines = [margin + strip for strip in lines]
            self._width = width
            self._lines = lines
        return self._lines


Section = Sequence[Block]  # what a cursor can be on: one step, or one row of a list
LineDocument = Sequence[Section]  # what a `LineView` shows


class LazySequence(Sequence[T]):
    """A sequence that calls `make(index)` for an item when it is asked for, and caches the most recent items."""

    def __init__(self, length: int, make: Callable[[int], T]) -> None:
        self._indexes = range(length)
        self._make = lru_cache(maxsize=256)(make)

    def __len__(self) -> int:
        return len(self._indexes)

    def __getitem__(self, index: Any) -> Any:
        return self._make(self._indexes[index])  # the range resolves a negative index, and raises IndexError


# Functions that make lines, for a width that is known


def _visible_spans(spans: StyledTexts) -> Iterator[tuple[str, Style]]:
    """Yield each span's text, with control characters spelled out, and its style."""
    for span in spans:
        text, style = (span, PLAIN) if isinstance(span, str) else span
        yield visible(text), style


def strip_of(spans: StyledTexts) -> Strip:
    """Join spans into one line, however long. Line breaks and tabs become spaces."""
    return Strip(
        [Segment(text.replace("\n", " ").replace("\t", " "), style) for text, style in _visible_spans(spans) if text]
    )


def cells_of(spans: StyledTexts) -> int:
    """Return how wide the spans are on one line."""
    return cell_len("".join(text for text, _ in _visible_spans(spans)).replace("\n", " ").replace("\t", " "))


def wrap(spans: StyledTexts, width: int) -> list[Strip]:
    """Join spans, and word-wrap them."""
    return wrap_text(Text.assemble(*_visible_spans(spans)), width)


def wrap_text(text: Text, width: int) -> list[Strip]:
    """Word-wrap a Rich `Text`. The caller must already have passed its characters through `visible`."""
    lines = text.wrap(_console, width, justify="default", tab_size=4)
    return [Strip([segment for segment in line.render(_console) if segment.text]) for line in lines]


def wrap_indented(spans: StyledTexts, width: int) -> list[Strip]:
    """Join spans, and word-wrap them so that each line keeps its indentation, as code and JSON need."""
    lines = []
    for each in Text.assemble(*_visible_spans(spans)).split(allow_blank=True):
        indent = len(each.plain) - len(each.plain.lstrip(" "))
        if each.cell_len <= width or not 0 < indent <= width // 2:
            lines += wrap_text(each, width)
        else:
            lines += hanging([" " * indent], wrap_text(each[indent:], width - indent))
    return lines


def fit(left: StyledTexts, right: StyledTexts, width: int) -> Strip:
    """Make one line with `left` at its start and `right` at its end. If both do not fit, `left` is cut short."""
    start = strip_of(left)
    end = strip_of([" ", *right] if right else ())
    room = max(width - end.cell_length, 1)
    if start.cell_length > room:
        start = start.crop(0, room - 1) + strip_of([("…", MUTED)])
    return (start.adjust_cell_length(room, PLAIN) + end).crop(0, width)


def hanging(mark: StyledTexts, lines: list[Strip]) -> list[Strip]:
    """Give lines a hanging indent: `mark` goes before the first, and as much space before the others."""
    prefix = strip_of(mark)
    indent = strip_of([" " * prefix.cell_length])
    first, *others = lines or [Strip([])]
    return [prefix + first, *(indent + strip for strip in others)]


def side_by_side(
    columns: Sequence[list[Strip]], widths: Sequence[int], between: StyledText = _COLUMN_GAP
) -> list[Strip]:
    """Put columns of lines next to each other. Each is padded to its width, and to the height of the tallest."""
    gap = strip_of([between])
    lines = []
    for y in range(max(len(column) for column in columns)):
        parts: list[Strip] = []
        for column, width in zip(columns, widths, strict=True):
            if parts:
                parts.append(gap)
            cell = column[y] if y < len(column) else Strip([])
            parts.append(cell.adjust_cell_length(width, PLAIN))
        lines.append(Strip.join(parts))
    return lines


def table_lines(rows: Sequence[Sequence[StyledTexts]], width: int, *, headed: bool = True) -> list[Strip]:
    """Lay out rows of cells as a table. With `headed`, the first row is bold and has a rule under it."""
    if not rows:
        return []
    widths = _column_widths(rows, width)
    lines: list[Strip] = []
    for index, row in enumerate(rows):
        cells = [wrap(cell, cell_width) for cell, cell_width in zip(row, widths, strict=True)]
        row_lines = side_by_side(cells, widths)
        if headed and index == 0:
            rule = _COLUMN_GAP.join("─" * cell_width for cell_width in widths)
            lines += [strip.apply_style(STRONG) for strip in row_lines]
            lines.append(strip_of([(rule, FAINT)]))
        else:
            lines += row_lines
    return lines


def _column_widths(rows: Sequence[Sequence[StyledTexts]], width: int) -> list[int]:
    """Give each column the width of its longest cell, then narrow the widest columns until the table fits."""
    natural_widths = [max(strip_of(cell).cell_length for cell in column) for column in zip(*rows, strict=True)]
    room = width - len(_COLUMN_GAP) * (len(natural_widths) - 1)
    limit = max(width, 2)
    while limit > 2 and sum(min(natural, limit) for natural in natural_widths) > room:
        limit -= 1
    return [max(min(natural, limit), 1) for natural in natural_widths]


# Functions that make spans


def bar(share: float, width: int, style: Style = ACCENT) -> StyledTexts:
    """Make a bar of `width` cells, filled to `share` (0 to 1). Any share above zero fills at least one cell."""
    filled = max(round(share * width), 1) if share > 0 else 0
    return [("━" * filled, style), ("─" * (width - filled), FAINT)]


def json_spans(text: str) -> StyledTexts:
    """Colour the keys and values in JSON text, which may be only a part of a whole value."""
    spans: list[StyledText] = []
    position = 0
    for token in _JSON_TOKEN.finditer(text):
        spans.append(text[position : token.start()])
        spans.append((token.group(), _JSON_STYLES[token.lastgroup]))
        position = token.end()
    spans.append(text[position:])
    return spans


# Functions that make blocks and sections, for any width

BLANK = Block(lambda _: [Strip([])])  # an empty line


def line(*left: StyledText, right: StyledTexts = (), margin: StyledTexts = ()) -> Block:
    """Make a block of exactly one line, with `right` at its end. Text that does not fit is cut short."""
    return Block(lambda width: [fit(left, right, width)], margin)


def paragraph(*spans: StyledText, margin: StyledTexts = ()) -> Block:
    """Make a block of word-wrapped text. It is laid out all at once, so use `long_text` for what may be large."""
    return Block(lambda width: wrap(spans, width), margin)


def table(rows: Sequence[Sequence[StyledTexts]], *, headed: bool = True) -> Block:
    """Make a block of a table. With `headed`, its first row is the header."""
    return Block(lambda width: table_lines(rows, width, headed=headed))


def heading(title: str, *note: StyledText) -> Block:
    """Make a block of an empty line, and then a bold title, its note and a rule to the right edge."""

    def layout(width: int) -> list[Strip]:
        spans: list[StyledText] = [(title, STRONG), " ", *note]
        if strip_of(note).cell_length:
            spans.append(" ")
        rule = "─" * (width - strip_of(spans).cell_length)
        return [Strip([]), fit([*spans, (rule, FAINT)], (), width)]

    return Block(layout)


def long_text(
    text: str | bytes, colour: Callable[[str], StyledTexts] = lambda text: [text], margin: StyledTexts = ()
) -> Section:
    """Make a section of word-wrapped text of any size, with one block for each chunk of it.

    A chunk is read, passed to `colour` and wrapped only when it comes into view. Bytes are UTF-8.
    """

    def layout(index: int, width: int) -> list[Strip]:
        chunk = text[_chunk_start(text, index) : _chunk_start(text, index + 1)]
        if not chunk:  # a long line began in an earlier chunk, and covers this one
            return []
        if isinstance(chunk, bytes):
            chunk = chunk.decode()
        return wrap_indented(colour(visible(chunk).removesuffix("\n")), width)

    chunk_count = len(text) // _CHUNK_CHARS + 1
    return LazySequence(chunk_count, lambda index: Block(partial(layout, index), margin))


def _chunk_start(text: str | bytes, index: int) -> int:
    """Return where a chunk starts: after the first line break past its even share, or where a long line is cut."""
    if index == 0:
        return 0
    earliest = index * _CHUNK_CHARS
    latest = (earliest // _UNBROKEN_CHARS + 1) * _UNBROKEN_CHARS
    if isinstance(text, str):
        line_break = text.find("\n", earliest, latest)
    else:
        line_break = text.find(b"\n", earliest, latest)
        while latest < len(text) and text[latest] in _INSIDE_A_CHARACTER:
            latest -= 1
    return latest if line_break == -1 else line_break + 1


def tinted(text: str, style: Style, margin: StyledTexts = ()) -> Section:
    """Make a section of text of any size, all in one style."""
    return long_text(text, lambda chunk: [(chunk, style)], margin)


def data(text: str) -> Section:
    """Make a section of a tool's arguments or result: indented and coloured if it is JSON, and otherwise plain."""
    indented = indented_json(text)
    if indented or _JSON_START.match(text):
        return long_text(indented or text, json_spans)
    return long_text(text)


def diff_lines(lines: Sequence[str]) -> Section:
    """Make a section of the lines of a unified diff, each coloured by its first character."""

    def block(index: int) -> Block:
        text = lines[index]
        style = _DIFF_STYLES.get(text[:1], MUTED)
        return Block(lambda width: hanging([(text[:1], style)], wrap([(text[1:], style)], width - 1)))

    return LazySequence(len(lines), block)
