"""Blocks: pieces of a document that turn into lines once a width is known. All text enters the screen through here."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from workbench.analysis.changes import readable
from workbench.tui.theme import ACCENT, BAD, FAINT, GOOD, MODEL, MUTED, PLAIN, STRONG, TOOL, WARN
from workbench.util.text import visible

T = TypeVar("T")
Span = str | tuple[str, Style]
Spans = Sequence[Span]

_CHUNK_CHARS = 512
_UNBROKEN_CHARS = 16 * _CHUNK_CHARS  # a line is cut at multiples of this, so that no chunk is large
_JSON_TOKEN = re.compile(r'("(?:[^"\\\n]|\\.)*")(?=:)|("(?:[^"\\\n]|\\.)*"?)|(-?\d[\d.eE+-]*)|\b(true|false|null)\b')
_JSON_STYLES = (PLAIN, ACCENT, GOOD, WARN, MODEL)
_DIFF_STYLES = {"+": GOOD, "-": BAD, "@": TOOL, "…": MUTED}
_console = Console(color_system=None)


class Block:
    def __init__(self, layout: Callable[[int], list[Strip]], margin: Spans = ()) -> None:
        self._layout = layout
        self._margin = margin
        self._width = 0
        self._lines: list[Strip] = []

    def lines(self, width: int) -> list[Strip]:
        if width != self._width:
            margin = strip_of(self._margin)
            lines = self._layout(max(width - margin.cell_length, 2))
            self._width, self._lines = width, [margin + each for each in lines] if self._margin else lines
        return self._lines


Section = Sequence[Block]
Document = Sequence[Section]


class Lazy(Sequence[T]):
    """A sequence whose items are made when they are asked for, and kept only for a while."""

    def __init__(self, length: int, make: Callable[[int], T]) -> None:
        self._length = length
        self._make = lru_cache(maxsize=256)(make)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._make(range(self._length)[index])


def _styled(spans: Spans) -> Iterable[tuple[str, Style]]:
    return ((visible(span), PLAIN) if isinstance(span, str) else (visible(span[0]), span[1]) for span in spans)


def strip_of(spans: Spans) -> Strip:
    return Strip([Segment(text.replace("\n", " ").replace("\t", " "), style) for text, style in _styled(spans) if text])


def wrap(spans: Spans, width: int) -> list[Strip]:
    return wrap_text(Text.assemble(*_styled(spans)), width)


def wrap_text(text: Text, width: int) -> list[Strip]:
    """For text that has already been made `visible`."""
    lines = text.wrap(_console, width, justify="default", tab_size=4)
    return [Strip([segment for segment in line.render(_console) if segment.text]) for line in lines]


def fit(left: Spans, right: Spans, width: int) -> Strip:
    """Exactly one line. What is on the left is cut to leave room for what is on the right."""
    start, end = strip_of(left), strip_of([" ", *right] if right else ())
    room = max(width - end.cell_length, 1)
    if start.cell_length > room:
        start = start.crop(0, room - 1) + strip_of([("…", MUTED)])
    return (start.adjust_cell_length(room, PLAIN) + end).crop(0, width)


def hanging(mark: Spans, lines: list[Strip]) -> list[Strip]:
    """A mark before the first line, and as much space before the others."""
    first = strip_of(mark)
    rest = strip_of([" " * first.cell_length])
    return [(rest if n else first) + each for n, each in enumerate(lines or [Strip([])])]


def side_by_side(columns: Sequence[list[Strip]], widths: Sequence[int], between: Span = "  ") -> list[Strip]:
    gap = strip_of([between])
    lines = []
    for n in range(max(map(len, columns))):
        cells = (column[n] if n < len(column) else Strip([]) for column in columns)
        padded = [cell.adjust_cell_length(width, PLAIN) for cell, width in zip(cells, widths, strict=True)]
        lines.append(Strip.join([part for cell in padded for part in (gap, cell)][1:]))
    return lines


def table_lines(rows: Sequence[Sequence[Spans]], width: int, *, headed: bool = True) -> list[Strip]:
    """The widest columns wrap until the table fits."""
    natural = [max(strip_of(cell).cell_length for cell in column) for column in zip(*rows, strict=True)]
    room = width - 2 * (len(natural) - 1)
    cap = next((cap for cap in range(width, 2, -1) if sum(min(each, cap) for each in natural) <= room), 2)
    widths = [max(min(each, cap), 1) for each in natural]
    laid_out = [side_by_side([*map(wrap, row, widths)], widths) for row in rows]
    if headed:
        rule = strip_of([("  ".join("─" * each for each in widths), FAINT)])
        laid_out[0] = [*(each.apply_style(STRONG) for each in laid_out[0]), rule]
    return [each for lines in laid_out for each in lines]


BLANK = Block(lambda _: [Strip([])])


def line(*left: Span, right: Spans = (), margin: Spans = ()) -> Block:
    return Block(lambda width: [fit(left, right, width)], margin)


def paragraph(*spans: Span, margin: Spans = ()) -> Block:
    return Block(lambda width: wrap(spans, width), margin)


def table(rows: Sequence[Sequence[Spans]], *, headed: bool = True) -> Block:
    return Block(lambda width: table_lines(rows, width, headed=headed) if rows else [])


def heading(title: str, *note: Span) -> Block:
    def layout(width: int) -> list[Strip]:
        spans: Spans = [(title, STRONG), " ", *note, " " if strip_of(note).cell_length else ""]
        rule = "─" * (width - strip_of(spans).cell_length)
        return [Strip([]), fit([*spans, (rule, FAINT)], (), width)]

    return Block(layout)


def bar(share: float, width: int, style: Style = ACCENT) -> Spans:
    filled = max(round(share * width), share > 0)
    return [("━" * filled, style), ("─" * (width - filled), FAINT)]


def long_text(text: str, colour: Callable[[str], Spans] = lambda text: [text], margin: Spans = ()) -> Section:
    """Text of any size, in chunks that end with a line where they can. Making it reads none of the text."""

    def boundary(chunk: int) -> int:
        start = chunk * _CHUNK_CHARS
        limit = (start // _UNBROKEN_CHARS + 1) * _UNBROKEN_CHARS
        return chunk and (text.find("\n", start, limit) + 1 or limit)

    def layout(chunk: int, width: int) -> list[Strip]:
        piece = text[boundary(chunk) : boundary(chunk + 1)]
        return wrap(colour(visible(piece).removesuffix("\n")), width) if piece else []

    return Lazy(len(text) // _CHUNK_CHARS + 1, lambda chunk: Block(lambda width: layout(chunk, width), margin))


def tinted(text: str, style: Style, margin: Spans = ()) -> Section:
    return long_text(text, lambda piece: [(piece, style)], margin)


def json_spans(text: str) -> Spans:
    spans: list[Span] = []
    position = 0
    for token in _JSON_TOKEN.finditer(text):
        spans += [text[position : token.start()], (token[0], _JSON_STYLES[token.lastindex or 0])]
        position = token.end()
    return [*spans, text[position:]]


def data(text: str) -> Section:
    """Indented and coloured if it is JSON, and otherwise as it is."""
    shown = readable(text)
    return long_text(shown, json_spans) if re.match(r'[\[{]\s*["{\[\]}]|\[\n', shown) else long_text(shown)


def diff_lines(lines: Sequence[str]) -> Section:
    return Lazy(len(lines), lambda n: paragraph((lines[n], _DIFF_STYLES.get(lines[n][:1], MUTED))))
