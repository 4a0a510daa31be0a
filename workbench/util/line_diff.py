"""A unified diff that takes linear time and has a bounded size. Tool workers use it too."""

from collections.abc import Iterator

from workbench.util.align import AlignmentGap, common_start, gaps

CONTEXT_LINES = 3
MAX_DIFF_LINES = 2000
MAX_LINE_CHARS = 2000


def line_diff(old: list[str], new: list[str]) -> list[str]:
    """Return a unified diff without its file names. A diff or a line that is too long is cut, and marked with "…"."""
    hunks: list[list[AlignmentGap]] = []
    room = MAX_DIFF_LINES
    previous_end = 0
    for removed, added in gaps(old, new, window=MAX_DIFF_LINES):
        if room <= 0:
            return [*_unified(hunks, old, new), "… more changes follow"]
        if not hunks or removed.start - previous_end > 2 * CONTEXT_LINES:
            hunks.append([])
        hunks[-1].append((removed, added))
        previous_end = removed.stop
        room -= len(removed) + len(added) + CONTEXT_LINES
    return list(_unified(hunks, old, new))


def _unified(hunks: list[list[AlignmentGap]], old: list[str], new: list[str]) -> Iterator[str]:
    for hunk in hunks:
        first_old, first_new = hunk[0]
        last_old, last_new = hunk[-1]
        # How many unchanged lines are shown before and after the hunk.
        lead = min(CONTEXT_LINES, first_old.start)
        tail = common_start(
            old[last_old.stop : last_old.stop + CONTEXT_LINES], new[last_new.stop : last_new.stop + CONTEXT_LINES]
        )
        position = first_old.start - lead
        old_range = _hunk_range(position, last_old.stop + tail)
        new_range = _hunk_range(first_new.start - lead, last_new.stop + tail)
        yield f"@@ -{old_range} +{new_range} @@"
        for removed, added in hunk:
            yield from _signed_lines(" ", old, range(position, removed.start))
            focus = common_start(old[removed.start], new[added.start]) if removed and added else 0
            yield from _signed_lines("-", old, removed, focus)
            yield from _signed_lines("+", new, added, focus)
            position = removed.stop
        yield from _signed_lines(" ", old, range(position, position + tail))


def _hunk_range(start: int, stop: int) -> str:
    first_line = start + 1 if stop > start else start  # an empty range names the line before it
    return f"{first_line},{stop - start}"


def _signed_lines(sign: str, lines: list[str], numbers: range, focus: int = 0) -> Iterator[str]:
    """Yield lines with a diff's sign before each. If the first is too long, the part around column `focus` is kept."""
    for number in numbers[:MAX_DIFF_LINES]:
        line = lines[number]
        start = max(0, focus - 40) if number == numbers.start and len(line) > MAX_LINE_CHARS else 0
        stop = start + MAX_LINE_CHARS
        shown = line[start:stop]
        if start > 0:
            shown = "…" + shown
        if stop < len(line):
            shown += "…"
        yield sign + shown
    if len(numbers) > MAX_DIFF_LINES:
        yield f"… {len(numbers) - MAX_DIFF_LINES} more lines"
