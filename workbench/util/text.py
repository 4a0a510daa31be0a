"""Text from users, models and tools, made safe to show in a terminal. What is stored and sent keeps its bytes."""

import re

from workbench.util.align import common_start

# Controls could move the cursor or set colours, and bidirectional marks could reorder what is around them.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def _placeholder(found: re.Match[str]) -> str:
    code = ord(found[0])
    if code < 0x20:
        return chr(0x2400 + code)  # Unicode's picture of that control character, such as ␛
    return f"<U+{code:04X}>"


def visible(text: str) -> str:
    """Replace every control character but tab and line feed with a visible placeholder."""
    return _UNSAFE.sub(_placeholder, text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 120) -> str:
    """Return the start of `text` on one line of at most `limit` characters, ending in "…" if it was cut."""
    scanned = 4 * limit  # the text may be huge, and this leaves room for white space that collapses
    flat = " ".join(visible(text[:scanned]).split())
    if len(flat) <= limit and len(text) <= scanned:
        return flat
    return flat[: limit - 1] + "…"


def excerpt(text: str, other: str, limit: int) -> str:
    """Like `one_line`, but starting late enough to show where `text` first differs from `other`."""
    first_difference = 0 if text == other else common_start(text, other)
    if first_difference < limit * 2 // 3:
        return one_line(text, limit)
    return "…" + one_line(text[first_difference - limit // 3 :], limit - 1)


def counted(count: int, noun: str) -> str:
    """A count with its noun in the right number: "1 step", "2 steps", "3 branches"."""
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith(("ch", "s")) else "s"
    return f"{count:,} {noun}{ending}"
