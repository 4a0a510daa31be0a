"""Aligns two sequences in linear time. `difflib` is quadratic on repeats, which a looping agent is full of."""

import operator
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress, count

AlignmentGap = tuple[range, range]  # the positions on the left and on the right that have no match


def gaps(left: Sequence[Hashable], right: Sequence[Hashable], window: int = 16_384) -> Iterator[AlignmentGap]:
    """Yield the stretches where two sequences differ, in order. Everything between those is equal.

    The sequences are aligned one `window` of items at a time, so nothing is matched across a greater distance.
    """
    left_start = right_start = 0
    while left_start < len(left) and right_start < len(right):
        left_window = left[left_start : left_start + window]
        right_window = right[right_start : right_start + window]
        if equal := common_start(left_window, right_window):
            left_start += equal
            right_start += equal
            continue
        # The far half of a window may align differently once what follows it is in view, so it is done again.
        is_last_window = len(left) - left_start <= window and len(right) - right_start <= window
        reliable = window if is_last_window else window // 2
        x = y = 0  # how far each window has been aligned
        for match_x, match_y in _matches(left_window, right_window):
            if (match_x, match_y) != (x, y):
                yield range(left_start + x, left_start + match_x), range(right_start + y, right_start + match_y)
            x, y = match_x + 1, match_y + 1
            if max(x, y) > reliable:
                break
        else:  # the matches ran out, so the rest of the reliable part is one gap
            end_x, end_y = min(reliable, len(left_window)), min(reliable, len(right_window))
            if (end_x, end_y) != (x, y):
                yield range(left_start + x, left_start + end_x), range(right_start + y, right_start + end_y)
            x, y = end_x, end_y
        left_start += x
        right_start += y
    if left_start < len(left) or right_start < len(right):
        yield range(left_start, len(left)), range(right_start, len(right))


def common_start(left: Sequence[object], right: Sequence[object]) -> int:
    """Return the length of the longest common prefix of two sequences."""
    differing_positions = compress(count(), map(operator.ne, left, right))  # runs in C, unlike a loop
    return next(differing_positions, min(len(left), len(right)))


def _matches(left: Sequence[Hashable], right: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    """Yield the pairs of positions in a longest common subsequence.

    This is the bit-parallel LCS algorithm: each row of the usual table is held in the bits of one integer. The table is
    built from the ends of both sequences, so that the walk back through it runs forward and takes the earliest matches.
    """
    positions: dict[Hashable, int] = {}  # for each item, a bit for every place where `right` has it
    for bit, item in enumerate(reversed(right)):
        positions[item] = positions.get(item, 0) | (1 << bit)
    all_ones = (1 << len(right)) - 1
    row = all_ones  # a 0 bit marks a column where the subsequence grows by one
    rows = [row]
    for item in reversed(left):
        hits = row & positions.get(item, 0)
        if hits:
            row = ((row + hits) | (row - hits)) & all_ones
        rows.append(row)

    x = y = 0
    while x < len(left) and y < len(right):
        if left[x] == right[y]:
            yield x, y
            x, y = x + 1, y + 1
        elif (rows[len(left) - x] >> (len(right) - y - 1)) & 1:  # skipping right[y] loses no match
            y += 1
        else:
            x += 1
