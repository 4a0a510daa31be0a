"""The widget that shows a document: it lays out and draws the visible lines, and handles the keys and the mouse."""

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

from workbench.tui.lines.blocks import LineDocument
from workbench.tui.lines.positions import (
    START,
    LinePosition,
    MouseDrag,
    fraction_above,
    lines_from,
    position_above,
    position_at,
)
from workbench.tui.theme import ACCENT, FAINT, INVERTED, PLAIN, RAISED

_WHEEL_LINES = 3
_GUTTER_CELLS = 2  # the cursor's column on the left, and the scrollbar's on the right
_CACHED_SCREENFULS = 4
_SPACE = Segment(" ", PLAIN)
_CURSOR = Segment("▎", ACCENT)
_THUMB = Segment("▐", FAINT)


class _ScreenRow(NamedTuple):
    """Everything that decides how one row of the view looks."""

    strip: Strip
    has_cursor: bool
    has_thumb: bool  # the scrollbar's handle
    selected_columns: tuple[int, int] | None


_EMPTY_ROW = _ScreenRow(Strip([]), False, False, None)


class Copy(Message):
    """Asks the app to put text on the clipboard, such as what the user has selected with the mouse."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text


class LineView(Widget, can_focus=True, inherit_bindings=False):
    """A scrolling view of a document, whose cost depends on the size of the view and not of the document.

    With `listing`, the keys move a cursor from section to section. Otherwise they scroll.
    """

    ALLOW_SELECT = False  # Textual's own selection needs every line to have a number
    # The screen's letter keys are priority bindings. So are these, or keys typed quickly could act out of order.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", priority=True),
        Binding("down,j", "move(1)", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        Binding("home", "jump(0)", priority=True),
        Binding("end", "jump(1)", priority=True),
        Binding("enter", "choose", priority=True),
    ]

    class Chosen(Message):
        """The user has clicked on a section, or pressed enter with the cursor on it."""

        def __init__(self, section: int) -> None:
            super().__init__()
            self.section = section

    def __init__(self, document: LineDocument = (), *, listing: bool = False, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self.document = document
        self.listing = listing
        self.cursor: int | None = None  # the index of a section
        self.tailing = False  # the view stays at the end as the document grows
        self._top = START
        self._visible_lines: list[tuple[LinePosition, Strip]] = []
        self._rows: list[_ScreenRow] = []
        self._painted_rows: list[_ScreenRow] = []  # the rows as of the last repaint
        self._laid_out_size = Size()
        self._row_cache: dict[object, tuple[_ScreenRow, Strip]] = {}
        self._row_cache_valid_for: tuple[Style, int] | None = None  # the widget's style and width
        self._drag: MouseDrag | None = None

    def show(self, document: LineDocument, *, from_top: bool = False) -> None:
        """Replace the document. The scroll position is kept, unless `from_top` is given."""
        self.document = document
        if from_top:
            self._top = START
        self.redraw()
        if self.styles.height and self.styles.height.is_auto:
            self.refresh(layout=True)

    def point_at(self, section: int | None) -> None:
        """Put the cursor on a section, and scroll no further than it takes to see it."""
        self.cursor = section
        if section is not None and self.size.area:
            self._lay_out()
            self._scroll_to_section(section)
        self.redraw()

    def on_resize(self) -> None:
        """Keep the cursor in view."""
        if not self.tailing:
            self.point_at(self.cursor)

    def _scroll_to_section(self, section: int) -> None:
        if not self._visible_lines:
            return
        section_start = LinePosition(section)
        bottom, _ = self._visible_lines[-1]
        if section_start < self._top:
            self._top = section_start
            self.tailing = False
        elif section >= bottom.section:
            # Bring the section's end into view, but not at the cost of its start.
            top_to_see_end = self._above(LinePosition(section + 1), self.size.height)
            self._top = max(self._top, min(top_to_see_end, section_start))

    def redraw(self) -> None:
        """Lay out the visible lines again, and repaint the rows that have changed."""
        self._lay_out()
        old_rows = self._painted_rows
        self._painted_rows = self._rows
        if len(old_rows) != len(self._rows):
            self.refresh()
            return
        changed = [y for y, row in enumerate(self._rows) if row != old_rows[y]]
        if changed:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))

    # Layout

    @property
    def _text_width(self) -> int:
        return self.size.width - _GUTTER_CELLS

    def _lines_from(self, start: LinePosition, count: int) -> list[tuple[LinePosition, Strip]]:
        return list(islice(lines_from(self.document, start, self._text_width), count))

    def _above(self, end: LinePosition, count: int) -> LinePosition:
        return position_above(self.document, end, count, self._text_width)

    def _lay_out(self) -> None:
        """Work out which lines are visible, and how each row looks."""
        size = self._laid_out_size = self.size
        if not size.area:
            self._visible_lines = []
            self._rows = []
            return
        # One line more than fits tells whether the document goes on below the view.
        lines = [] if self.tailing else self._lines_from(self._top, size.height + 1)
        at_end = len(lines) <= size.height
        if len(lines) < size.height:
            last_page = self._above(LinePosition(len(self.document)), size.height)
            lines = self._lines_from(last_page, size.height)
        self._visible_lines = lines[: size.height]
        self._top = lines[0][0] if lines else START

        thumb = self._thumb_rows(at_end)
        self._rows = []
        for y, (position, strip) in enumerate(self._visible_lines):
            selected = self._drag.selected_columns(position, size.width) if self._drag else None
            self._rows.append(_ScreenRow(strip, position.section == self.cursor, y in thumb, selected))

    def _thumb_rows(self, at_end: bool) -> range:
        """Return the rows that the scrollbar's handle covers: none if the whole document is visible."""
        at_start = self._above(self._top, 1) == START
        if at_start and at_end:
            return range(0)
        length = max(self.size.height // 8, 1)
        lowest_start = self.size.height - length
        if at_start:
            start = 0
        elif at_end:
            start = lowest_start
        else:
            start = round(fraction_above(self.document, self._top) * lowest_start)
        return range(start, start + length)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """Count the document's lines for `height: auto`, up to the height of the terminal."""
        lines = lines_from(self.document, START, max(width - _GUTTER_CELLS, 2))
        return sum(1 for _ in islice(lines, viewport.height))

    # Drawing

    def render_lines(self, crop: Region) -> list[Strip]:
        """Return the drawn rows within `crop`. A row that has only moved comes from a cache.

        This replaces the method in which Textual draws borders and padding, so a view can have neither.
        """
        if self._laid_out_size != self.size:
            self._lay_out()
            self._painted_rows = self._rows
        style, width = self.rich_style, self.size.width
        cache_is_full = len(self._row_cache) > _CACHED_SCREENFULS * self.size.height
        if cache_is_full or self._row_cache_valid_for != (style, width):
            self._row_cache = {}
            self._row_cache_valid_for = (style, width)
        lines = []
        for y in crop.line_range:
            row = self._rows[y] if y < len(self._rows) else _EMPTY_ROW
            key = (id(row.strip), row.has_cursor, row.has_thumb, row.selected_columns)
            if key not in self._row_cache:
                # Holding on to the row keeps its strip alive, so that no other strip gets the same id.
                self._row_cache[key] = (row, self._draw_row(row, style, width))
            _, drawn = self._row_cache[key]
            lines.append(drawn.crop(*crop.column_span))
        return lines

    def _draw_row(self, row: _ScreenRow, style: Style, width: int) -> Strip:
        text = row.strip.adjust_cell_length(width - _GUTTER_CELLS, PLAIN)
        if row.selected_columns:
            start, end = row.selected_columns
            text = text.crop(0, start) + text.crop(start, end).apply_style(INVERTED) + text.crop(end)
        left = _CURSOR if row.has_cursor else _SPACE
        right = _THUMB if row.has_thumb else _SPACE
        if row.has_cursor and self.listing:
            style += RAISED
        strip = Strip([left, *text, right], width).apply_style(style)
        for line_filter in self.get_line_filters():  # these apply the theme's colours, and NO_COLOR
            strip = strip.apply_filter(line_filter, self.background_colors[1])
        return strip

    # Keys

    def scroll_lines(self, count: int) -> None:
        """Scroll down by `count` lines, or up if it is negative."""
        if count < 0:
            self._top = self._above(self._top, -count)
            self.tailing = False
        elif ahead := self._lines_from(self._top, count + self.size.height + 1):
            self._top, _ = ahead[min(count, len(ahead) - 1)]
            if len(ahead) <= count + self.size.height:
                self.reached_end()
        self.redraw()

    def reached_end(self) -> None:
        """Called when the user has scrolled to the end. A subclass may start `tailing` here."""

    def action_move(self, count: int) -> None:
        """Move the cursor by `count` sections in a listing, and otherwise scroll by `count` lines."""
        if not self.listing:
            self.scroll_lines(count)
        elif self.document:
            current = -1 if self.cursor is None else self.cursor
            self.point_at(min(max(current + count, 0), len(self.document) - 1))

    def action_page(self, direction: int) -> None:
        """Move one page down (1) or up (-1)."""
        self.action_move(direction * max(self.size.height - 1, 1))

    def action_jump(self, fraction: float) -> None:
        """Scroll to a point between the start (0) and the end (1). At either end, a listing's cursor goes too."""
        if self.listing and fraction == 0:
            self.action_move(-len(self.document))
        elif self.listing and fraction == 1:
            self.action_move(len(self.document))
        else:
            self._top = position_at(self.document, fraction)
            self.tailing = False
            if fraction == 1:
                self.reached_end()
            self.redraw()

    def action_choose(self) -> None:
        """Post `Chosen` for the section under the cursor."""
        if self.cursor is not None and self.cursor < len(self.document):
            self.post_message(self.Chosen(self.cursor))

    # The mouse

    def on_mouse_scroll_up(self) -> None:
        """Scroll up by one notch of the wheel."""
        self.scroll_lines(-_WHEEL_LINES)

    def on_mouse_scroll_down(self) -> None:
        """Scroll down by one notch of the wheel."""
        self.scroll_lines(_WHEEL_LINES)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        """Start a drag on the text or on the scrollbar. A click on a link is left to Textual."""
        offset = event.get_content_offset(self)
        if offset is None or offset.y >= len(self._visible_lines) or "@click" in event.style.meta:
            return
        self.capture_mouse()
        self._drag = MouseDrag(*self._text_at(*offset), on_scrollbar=offset.x == self.size.width - 1)
        self.on_mouse_move(event)

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        """Move the scrollbar, or extend the selection. Dragging past the top or the bottom scrolls."""
        if not self._drag or not self._visible_lines:
            return
        x, y = event.get_content_offset_capture(self)
        nearest_row = min(max(y, 0), len(self._visible_lines) - 1)
        if self._drag.on_scrollbar:
            self.action_jump(nearest_row / max(self.size.height - 1, 1))
            return
        self._drag.end = self._text_at(x, nearest_row)
        if y != nearest_row and len(self._visible_lines) == self.size.height:
            self.scroll_lines(y - nearest_row)
        self.redraw()

    def on_mouse_up(self) -> None:
        """End a drag: copy what it selected, or choose the section if it was only a click."""
        if not self._drag:
            return
        self.release_mouse()
        if self._drag.has_selection:
            self.post_message(Copy(self._drag.selected_text(self.document, self._text_width)))
        elif not self._drag.on_scrollbar:
            position, _ = self._drag.start
            self.post_message(self.Chosen(position.section))
        self._drag = None
        self.redraw()

    def _text_at(self, x: int, y: int) -> tuple[LinePosition, int]:
        """Return the line and the column of the text at a cell of the view."""
        position, _ = self._visible_lines[y]
        return position, max(x - 1, 0)  # the first cell is the cursor's
