"""Text from users, models and tools, made safe to show in a terminal. What is stored and sent keeps its bytes."""

import re

from workbench.util.align import common_start

# Controls could move the cursor or set colours, and bidirectional marks could reorder what is around them.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def _spelled(found: re.Match[str]) -> str:
    code = ord(found[0])
    return chr(0x2400 + code) if code < 0x20 else f"<U+{code:04X}>"


def visible(text: str) -> str:
    """`text` with every control character but tab and line feed spelled out."""
    return _UNSAFE.sub(_spelled, text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 120) -> str:
    """The beginning of `text`, on one line."""
    flat = " ".join(visible(text[: 4 * limit]).split())
    return flat if len(flat) <= limit and len(text) <= 4 * limit else flat[: limit - 1] + "…"


def excerpt(text: str, other: str, limit: int) -> str:
    """One line of `text`, moved along far enough to show where it first differs from `other`."""
    same = 0 if text == other else common_start(text, other)
    return one_line(text, limit) if same < limit * 2 // 3 else "…" + one_line(text[same - limit // 3 :], limit - 1)


def counted(count: int, noun: str) -> str:
    """A count with its noun in the right number: "1 step", "2 steps", "3 branches"."""
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith(("ch", "s")) else "s"
    return f"{count:,} {noun}{ending}"
