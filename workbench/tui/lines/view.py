"""A window on a document. Its position is a place in a block, so nothing outside the window needs a height."""

from collections.abc import Iterator
from itertools import islice
from typing import ClassVar, NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from workbench.tui.lines.blocks import Document
from workbench.tui.theme import ACCENT, FAINT, INVERTED, PLAIN, RAISED

_KEYS = {
    "up,k": "move(-1)",
    "down,j": "move(1)",
    "pageup": "page(-1)",
    "pagedown": "page(1)",
    "home": "jump(0)",
    "end": "jump(1)",
    "enter": "choose",
}
_WHEEL_LINES = 3
_SPACE = Segment(" ", PLAIN)


class LinePosition(NamedTuple):
    section: int = 0
    block: int = 0
    line: int = 0


class _Row(NamedTuple):
    strip: Strip
    at_cursor: bool
    at_thumb: bool
    marked: tuple[int, int] | None  # the columns that the mouse has selected


_NO_ROW = _Row(Strip([]), False, False, None)


class Copy(Message):
    """The user has selected this text with the mouse."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text


class LineView(Widget, can_focus=True, inherit_bindings=False):
    """With `listing`, the keys move a cursor from section to section. Otherwise they scroll."""

    ALLOW_SELECT = False  # Textual's own selection needs every line to have a number
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(keys, action, priority=True)  # so that they act in order with the screen's letters
        for keys, action in _KEYS.items()
    ]

    class Chosen(Message):
        """Enter on the cursor's section, or a click on any."""

        def __init__(self, section: int) -> None:
            super().__init__()
            self.section = section

    def __init__(self, document: Document = (), *, listing: bool = False, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self.document = document
        self.listing = listing
        self.cursor: int | None = None
        self.tailing = False  # the window stays at the end as the document grows
        self._top = LinePosition()
        self._window: list[tuple[LinePosition, Strip]] = []
        self._rows: list[_Row] = []
        self._painted: list[_Row] = []
        self._laid_out_for = Size()
        self._look: object = None
        self._drawn: dict[object, tuple[_Row, Strip]] = {}
        self._drag: list[tuple[LinePosition, int]] = []  # where the mouse went down, and where it is
        self._on_scrollbar = False

    # Showing

    def show(self, document: Document, *, from_top: bool = False) -> None:
        self.document = document
        if from_top:
            self._top = LinePosition()
        self.redraw()
        if self.styles.height and self.styles.height.is_auto:
            self.refresh(layout=True)

    def point_at(self, section: int | None) -> None:
        """Put the cursor on a section, and scroll no further than it takes to see it."""
        self.cursor = section
        if section is not None and self.size.area:
            self._lay_out()
            if self._window and LinePosition(section) < self._top:
                self._top, self.tailing = LinePosition(section), False
            elif self._window and section >= self._window[-1][0].section:
                above = self._before(LinePosition(section + 1), self.size.height)
                self._top = max(self._top, min(above, LinePosition(section)))
        self.redraw()

    def redraw(self) -> None:
        """Repaint the rows that have changed."""
        self._lay_out()
        before, self._painted = self._painted, self._rows
        changed = [y for y, (old, new) in enumerate(zip(before, self._rows, strict=False)) if not _same(old, new)]
        if len(before) != len(self._rows):
            self.refresh()
        elif changed:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))

    def _lay_out(self) -> None:
        size = self._laid_out_for = self.size
        if not size.area:
            self._window, self._rows = [], []
            return
        window = [] if self.tailing else list(islice(self._from(self._top), size.height + 1))
        at_end = len(window) <= size.height
        if len(window) < size.height:
            window = list(islice(self._from(self._before(LinePosition(len(self.document)), size.height)), size.height))
        self._window = window[: size.height]
        self._top = window[0][0] if window else LinePosition()
        thumb = self._thumb(at_end)
        self._rows = [
            _Row(strip, place.section == self.cursor, y in thumb, self._marked(place))
            for y, (place, strip) in enumerate(self._window)
        ]

    def _from(self, start: LinePosition, width: int = 0) -> Iterator[tuple[LinePosition, Strip]]:
        width = width or self.size.width - 2
        for s in range(start.section, len(self.document)):
            section = self.document[s]
            for b in range(start.block if s == start.section else 0, len(section)):
                lines = section[b].lines(width)
                for n in range(start.line if (s, b) == start[:2] else 0, len(lines)):
                    yield LinePosition(s, b, n), lines[n]

    def _before(self, end: LinePosition, count: int) -> LinePosition:
        """The place `count` lines above `end`, or the beginning."""
        width = self.size.width - 2
        for s in reversed(range(min(end.section + 1, len(self.document)))):
            section = self.document[s]
            blocks = min(end.block + bool(end.line), len(section)) if s == end.section else len(section)
            for b in reversed(range(blocks)):
                lines = end.line if (s, b) == end[:2] else len(section[b].lines(width))
                if lines >= count:
                    return LinePosition(s, b, lines - count)
                count -= lines
        return LinePosition()

    def _weights(self) -> list[int]:
        """How much of the scrollbar each section takes. In a long document they count alike."""
        return [len(section) for section in self.document] if isinstance(self.document, list) else []

    def _thumb(self, at_end: bool) -> range:
        at_start = self._before(self._top, 1) == LinePosition()
        if at_start and at_end:
            return range(0)
        weights, top = self._weights(), self._top
        share = (
            (sum(weights[: top.section]) + top.block) / sum(weights) if weights else top.section / len(self.document)
        )
        length = max(self.size.height // 8, 1)
        start = round((1 if at_end else 0 if at_start else share) * (self.size.height - length))
        return range(start, start + length)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return sum(1 for _ in islice(self._from(LinePosition(), max(width - 2, 2)), viewport.height))

    def render_lines(self, crop: Region) -> list[Strip]:
        """A row that has only moved is not drawn again. So a view has no border or padding of its own."""
        if self._laid_out_for != self.size:
            self._lay_out()
            self._painted = self._rows
        look = self.rich_style, self.size.width
        if look != self._look or len(self._drawn) > 4 * self.size.height:
            self._look, self._drawn = look, {}
        lines = []
        for y in crop.line_range:
            row = self._rows[y] if y < len(self._rows) else _NO_ROW
            key = id(row.strip), row[1:]
            if key not in self._drawn:
                strip = self._draw(row, *look)
                for line_filter in self.get_line_filters():
                    strip = strip.apply_filter(line_filter, self.background_colors[1])
                self._drawn[key] = row, strip  # keeping the row keeps its id from being used again
            lines.append(self._drawn[key][1].crop(*crop.column_span))
        return lines

    def _draw(self, row: _Row, base: Style, width: int) -> Strip:
        strip, at_cursor, at_thumb, marked = row
        strip = strip.adjust_cell_length(width - 2, PLAIN)
        if marked:
            start, end = marked
            strip = strip.crop(0, start) + strip.crop(start, end).apply_style(INVERTED) + strip.crop(end)
        left, right = Segment("▎", ACCENT) if at_cursor else _SPACE, Segment("▐", FAINT) if at_thumb else _SPACE
        return Strip([left, *strip, right], width).apply_style(base + RAISED if at_cursor and self.listing else base)

    # Keys

    def scroll_lines(self, count: int) -> None:
        if count < 0:
            self._top, self.tailing = self._before(self._top, -count), False
        elif ahead := list(islice(self._from(self._top), count + self.size.height + 1)):
            self._top = ahead[min(count, len(ahead) - 1)][0]
            if len(ahead) <= count + self.size.height:
                self.reached_end()
        self.redraw()

    def reached_end(self) -> None:
        """The user has scrolled to the end."""

    def action_move(self, count: int) -> None:
        if not self.listing:
            self.scroll_lines(count)
        elif self.document:
            self.point_at(min(max((-1 if self.cursor is None else self.cursor) + count, 0), len(self.document) - 1))

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(self.size.height - 1, 1))

    def action_jump(self, share: float) -> None:
        if self.listing and share in (0, 1):
            self.action_move(len(self.document) if share else -len(self.document))
            return
        weights = self._weights()
        section, block = (0, int(share * sum(weights))) if weights else (int(share * len(self.document)), 0)
        while section < len(weights) and block >= weights[section]:
            section, block = section + 1, block - weights[section]
        self._top, self.tailing = LinePosition(section, block), False
        if share == 1:
            self.reached_end()
        self.redraw()

    def action_choose(self) -> None:
        if self.cursor is not None and self.cursor < len(self.document):
            self.post_message(self.Chosen(self.cursor))

    # The mouse

    def on_mouse_scroll_up(self) -> None:
        self.scroll_lines(-_WHEEL_LINES)

    def on_mouse_scroll_down(self) -> None:
        self.scroll_lines(_WHEEL_LINES)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        offset = event.get_content_offset(self)
        if offset is None or offset.y >= len(self._window) or "@click" in event.style.meta:
            return
        self.capture_mouse()
        self._on_scrollbar = offset.x == self.size.width - 1
        self._drag = [(self._window[offset.y][0], max(offset.x - 1, 0))] * 2
        self.on_mouse_move(event)

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        if not self._drag or not self._window:
            return
        x, y = event.get_content_offset_capture(self)
        row = min(max(y, 0), len(self._window) - 1)
        if self._on_scrollbar:
            self.action_jump(row / max(self.size.height - 1, 1))
            return
        self._drag[1] = self._window[row][0], max(x - 1, 0)
        if y != row and len(self._window) == self.size.height:
            self.scroll_lines(y - row)
        self.redraw()

    def on_mouse_up(self) -> None:
        if not self._drag:
            return
        self.release_mouse()
        (first, _), (last, _) = sorted(self._drag)
        if self._drag[0] != self._drag[1]:
            lines = []
            for place, strip in self._from(first):
                if place > last:
                    break
                lines.append(strip.crop(*self._marked(place) or ()).text.rstrip())
            self.post_message(Copy("\n".join(lines)))
        elif not self._on_scrollbar:
            self.post_message(self.Chosen(first.section))
        self._drag = []
        self.redraw()

    def _marked(self, place: LinePosition) -> tuple[int, int] | None:
        if not self._drag or self._drag[0] == self._drag[1]:
            return None
        (first, start), (last, end) = sorted(self._drag)
        if not first <= place <= last:
            return None
        return start if place == first else 0, end + 1 if place == last else self.size.width


def _same(old: _Row, new: _Row) -> bool:
    return old[1:] == new[1:] and (old.strip is new.strip or old.strip == new.strip)
