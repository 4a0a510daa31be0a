"""Positions in a document, and how to move between them without laying out the whole document.

Lines have no numbers, because numbering them would take the height of every block above.
"""

from collections.abc import Iterator
from typing import NamedTuple

from textual.strip import Strip

from workbench.tui.lines.blocks import LineDocument


class LinePosition(NamedTuple):
    """One line of a document. Positions compare in reading order."""

    section: int = 0
    block: int = 0  # within the section
    line: int = 0  # within the block


START = LinePosition()


def lines_from(document: LineDocument, start: LinePosition, width: int) -> Iterator[tuple[LinePosition, Strip]]:
    """Yield each line from `start` on, with its position. A block is laid out only when it is reached."""
    first_block, first_line = start.block, start.line
    for section_index in range(start.section, len(document)):
        section = document[section_index]
        for block_index in range(first_block, len(section)):
            lines = section[block_index].lines(width)
            for line_index in range(first_line, len(lines)):
                yield LinePosition(section_index, block_index, line_index), lines[line_index]
            first_line = 0
        first_block = first_line = 0


def position_above(document: LineDocument, end: LinePosition, count: int, width: int) -> LinePosition:
    """Return the position `count` lines above `end`, or `START` if there are not that many."""
    for section_index in reversed(range(min(end.section + 1, len(document)))):
        section = document[section_index]
        blocks_above = len(section)
        if section_index == end.section:
            # The block that holds `end` counts only if some of its lines are above `end`.
            blocks_above = min(blocks_above, end.block + 1 if end.line else end.block)
        for block_index in reversed(range(blocks_above)):
            if section_index == end.section and block_index == end.block:
                height = end.line
            else:
                height = len(section[block_index].lines(width))
            if height >= count:
                return LinePosition(section_index, block_index, height - count)
            count -= height
    return START


def fraction_above(document: LineDocument, position: LinePosition) -> float:
    """Estimate how much of the document is above `position`, from 0 to 1, for the scrollbar."""
    block_counts = _block_counts(document)
    if block_counts is None:
        return position.section / len(document)
    return (sum(block_counts[: position.section]) + position.block) / sum(block_counts)


def position_at(document: LineDocument, fraction: float) -> LinePosition:
    """Return the position that has about `fraction` of the document above it. The inverse of `fraction_above`."""
    block_counts = _block_counts(document)
    if block_counts is None:
        return LinePosition(int(fraction * len(document)))
    block = int(fraction * sum(block_counts))
    for section, count in enumerate(block_counts):
        if block < count:
            return LinePosition(section, block)
        block -= count
    return LinePosition(len(document))


def _block_counts(document: LineDocument) -> list[int] | None:
    """Count the blocks of each section. None for a lazy document, where counting would build every section."""
    if isinstance(document, list):
        return [len(section) for section in document]
    return None


class MouseDrag:
    """A drag of the mouse over a document, and the text that it selects. Each end is a line and a column in it."""

    def __init__(self, position: LinePosition, column: int, *, on_scrollbar: bool) -> None:
        self.start = (position, column)  # where the button went down
        self.end = self.start  # where the pointer is now; a drag on the scrollbar leaves it at the start
        self.on_scrollbar = on_scrollbar

    @property
    def has_selection(self) -> bool:
        """Whether any text is selected. If none is, the drag is so far only a click."""
        return self.start != self.end

    def selected_columns(self, position: LinePosition, width: int) -> tuple[int, int] | None:
        """Return the start and the exclusive end of what is selected in a line, or None if nothing is."""
        (first_line, first_column), (last_line, last_column) = sorted((self.start, self.end))
        if not self.has_selection or not first_line <= position <= last_line:
            return None
        start = first_column if position == first_line else 0
        end = last_column + 1 if position == last_line else width
        return start, end

    def selected_text(self, document: LineDocument, width: int) -> str:
        """Return the selected text, wrapped as it is on the screen."""
        first_line, _ = min(self.start, self.end)
        lines = []
        for position, strip in lines_from(document, first_line, width):
            columns = self.selected_columns(position, width)
            if columns is None:
                break
            lines.append(strip.crop(*columns).text.rstrip())
        return "\n".join(lines)
