"""Lining up two sequences in linear time. `difflib` is quadratic on repeats, which a looping agent is full of."""

import operator
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress, count

Gap = tuple[range, range]


def gaps(left: Sequence[Hashable], right: Sequence[Hashable], window: int = 16_384) -> Iterator[Gap]:
    """Where the two differ, in order; all between is equal. Nothing is matched across more than `window` items."""
    i = j = 0
    while i < len(left) and j < len(right):
        ours, theirs = left[i : i + window], right[j : j + window]
        if alike := common_start(ours, theirs):
            i, j = i + alike, j + alike
            continue
        # The far half of a window may line up otherwise once what follows it is in view.
        trusted = window if len(left) - i <= window and len(right) - j <= window else window // 2
        x = y = 0
        for match_x, match_y in _matches(ours, theirs):
            if (match_x, match_y) != (x, y):
                yield range(i + x, i + match_x), range(j + y, j + match_y)
            x, y = match_x + 1, match_y + 1
            if max(x, y) > trusted:
                break
        else:
            end_x, end_y = min(trusted, len(ours)), min(trusted, len(theirs))
            if (end_x, end_y) != (x, y):
                yield range(i + x, i + end_x), range(j + y, j + end_y)
            x, y = end_x, end_y
        i, j = i + x, j + y
    if i < len(left) or j < len(right):
        yield range(i, len(left)), range(j, len(right))


def common_start(left: Sequence[object], right: Sequence[object]) -> int:
    """How many items the two begin with in common."""
    return next(compress(count(), map(operator.ne, left, right)), min(len(left), len(right)))


def _matches(left: Sequence[Hashable], right: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    """A longest common subsequence, with each row of the usual table held in the bits of one integer.

    Both are read from the end, so that the way back through the table runs forward and takes the earliest matches.
    """
    places: dict[Hashable, int] = {}
    for bit, item in enumerate(reversed(right)):
        places[item] = places.get(item, 0) | 1 << bit
    rows = [ones := (1 << len(right)) - 1]
    for item in reversed(left):
        hits = rows[-1] & places.get(item, 0)
        rows.append((rows[-1] + hits | rows[-1] - hits) & ones if hits else rows[-1])
    x = y = 0
    while x < len(left) and y < len(right):
        if left[x] == right[y]:
            yield x, y
            x, y = x + 1, y + 1
        elif rows[len(left) - x] >> (len(right) - y - 1) & 1:  # passing over right[y] costs no match
            y += 1
        else:
            x += 1
