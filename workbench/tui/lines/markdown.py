"""Markdown that may still be arriving. It is cut into short blocks, and only the last can change."""

import re
from functools import cache, partial
from textwrap import dedent
from typing import TYPE_CHECKING

from rich.style import Style
from textual.strip import Strip

from workbench.tui.lines.blocks import BLANK, Block, Spans, hanging, strip_of, table_lines, wrap, wrap_text
from workbench.tui.theme import ACCENT, FAINT, GOOD, MODEL, MUTED, PLAIN, RAISED, STRONG, THINKING, TOOL, WARN
from workbench.util.text import visible

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode
    from rich.syntax import Syntax

_CODE_LINES = 24
_PROSE_CHARS = 3000
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)")
_TABLE_RULE = re.compile(r"[ |:-]*\|[ |:-]*$")
_INLINE = {"strong": STRONG, "em": Style(italic=True), "s": Style(strike=True), "link": Style(underline=True)}
_CODE = {
    "Comment": THINKING,
    "Keyword": MODEL,
    "Literal.String": GOOD,
    "Literal": WARN,
    "Name.Function": ACCENT,
    "Name.Class": ACCENT,
    "Name.Tag": ACCENT,
    "Name.Builtin": TOOL,
    "Name.Decorator": TOOL,
}


class Markdown:
    def __init__(self, text: str = "", style: Style = PLAIN, margin: Spans = ()) -> None:
        self._style = style
        self._margin = margin
        self._gap = Block(BLANK.lines, margin)
        self._closed: list[Block] = []
        self._lines: list[str] = []  # of the open block
        self._size = 0
        self._unended = ""
        self._fence: re.Match[str] | None = None
        self._apart = False  # a blank line goes before the open block
        self.feed(text)

    @property
    def blocks(self) -> list[Block]:
        is_fence = not self._unended.strip("`~ ") or (not self._fence and _FENCE.match(self._unended))
        return self._closed + self._blocks_of(self._lines if is_fence else [*self._lines, self._unended])

    def feed(self, text: str) -> None:
        *lines, unended = (self._unended + text).split("\n")
        for line in lines:
            self._take(self._after_cutting(line).removesuffix("\r"))
        self._unended = self._after_cutting(unended)

    def _after_cutting(self, line: str) -> str:
        """Close a block for each stretch of a very long line, and return the rest."""
        start = 0
        while len(line) - start > _PROSE_CHARS:
            end = line.rfind(" ", start, start + _PROSE_CHARS) + 1 or start + _PROSE_CHARS
            self._lines.append(line[start:end])
            self._close()
            start = end
        return line[start:]

    def _take(self, line: str) -> None:
        if self._fence and line.strip().startswith(self._fence[1]) and not line.strip("`~ \t"):
            self._close()
            self._fence, self._apart = None, True
        elif not self._fence and ((fence := _FENCE.match(line)) or not line.strip()):
            self._close()
            self._fence, self._apart = fence, bool(self._closed)
        else:
            if self._size > _PROSE_CHARS or (self._fence and len(self._lines) >= _CODE_LINES):
                is_table = not self._fence and len(self._lines) > 2 and _TABLE_RULE.match(self._lines[1])
                header = self._lines[:2] if is_table else []
                self._close()
                self._lines = header
            self._lines.append(line)
            self._size += len(line)

    def _close(self) -> None:
        if self._lines:
            self._closed += self._blocks_of(self._lines)
            self._lines, self._size, self._apart = [], 0, False

    def _blocks_of(self, lines: list[str]) -> list[Block]:
        if not lines:
            return []
        text = "\n".join(lines)
        layout = partial(_code, text, self._fence[2]) if self._fence else partial(_prose, text, self._style)
        return [self._gap] * self._apart + [Block(layout, self._margin)]


def warm_up() -> None:
    """Load what the first reply would otherwise wait for."""
    _prose("ready", PLAIN, 10)
    _code("ready", "python", 10)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # kept out of the launch

    # HTML and link definitions would vanish from the screen, so they stay text.
    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")


@cache
def _highlighter(language: str) -> "Syntax":
    from rich.syntax import ANSISyntaxTheme, Syntax  # kept out of the launch

    theme = ANSISyntaxTheme({tuple(kind.split(".")): style for kind, style in _CODE.items()})
    return Syntax("", Syntax("", language or "text").lexer or "text", theme=theme, word_wrap=True)


def _code(text: str, language: str, width: int) -> list[Strip]:
    coloured = _highlighter(language).highlight(visible(text) + "\n")
    coloured.remove_suffix("\n")
    lines = (strip_of([" "]) + each for each in wrap_text(coloured, max(width - 1, 2)))
    return [each.adjust_cell_length(width, PLAIN).apply_style(RAISED) for each in lines]


def _prose(text: str, style: Style, width: int) -> list[Strip]:
    from markdown_it.tree import SyntaxTreeNode

    indent = " " * min(len(text) - len(text.lstrip(" ")), width // 2)  # it goes on from a list item above
    root = SyntaxTreeNode(_parser().parse(dedent(text)))
    return hanging([indent], _lines(root, style, width - len(indent)))


def _lines(node: "SyntaxTreeNode", style: Style, width: int) -> list[Strip]:
    def inside(style: Style, width: int) -> list[Strip]:
        return [each for child in node.children for each in _lines(child, style, max(width, 2))]

    match node.type:
        case "inline":
            return wrap(_spans(node, style), width)
        case "heading":
            return inside(style + STRONG + ACCENT, width)
        case "fence" | "code_block":
            return _code(node.content.removesuffix("\n"), node.info.strip(), width)
        case "hr":
            return [strip_of([("─" * width, FAINT)])]
        case "blockquote":
            return [strip_of([("│ ", FAINT)]) + each for each in inside(style + MUTED, width - 2)]
        case "list_item":
            mark = f"{node.info}{node.markup} " if node.info else "• "
            return hanging([(mark, MUTED)], inside(style, width - len(mark)))
        case "table":
            rows = (row for part in node.children for row in part.children)
            return table_lines([[_spans(cell, style) for cell in row.children] for row in rows], width)
    return inside(style, width)


def _spans(node: "SyntaxTreeNode", style: Style) -> Spans:
    match node.type:
        case "text":
            return [(node.content, style)]
        case "code_inline":
            return [(node.content, style + TOOL)]
        case "softbreak" | "hardbreak":
            return ["\n"]
    spans = [span for child in node.children for span in _spans(child, style + _INLINE.get(node.type, PLAIN))]
    if node.type in ("link", "image") and node.markup != "autolink":
        spans.append((f" ({node.attrs.get('href') or node.attrs.get('src', '')})", MUTED))
    return spans
