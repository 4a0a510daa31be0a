"""What a key costs on the screen."""

from collections.abc import Iterator

from benchmarks.rig import Cost
from benchmarks.terminal import Terminal

Costs = Iterator[tuple[str, Cost]]  # what a case yields: the name of each row, with its cost

CTRL_O, CTRL_P, ESCAPE, HOME = "\x0f", "\x10", "\x1b", "\x1b[H"


def cost_of(terminal: Terminal, took: float) -> Cost:
    terminal.settle()
    return Cost(took, terminal.memory_mb())


def press(terminal: Terminal, keys: str, text: str) -> Cost:
    return cost_of(terminal, terminal.press(keys, text))


def from_palette(terminal: Terminal, words: str, text: str) -> Cost:
    terminal.press(CTRL_P, "Type to search")
    terminal.press(words)
    return press(terminal, "\r", text)


def close(terminal: Terminal) -> None:
    terminal.press(ESCAPE, "History")
    terminal.settle()
