"""Markdown that may still be streaming in.

The text is cut into short blocks. Only the last one is open to more text, so a new delta never lays out the rest again.
"""

import re
from functools import cache, partial
from textwrap import dedent
from typing import TYPE_CHECKING

from rich.style import Style
from textual.strip import Strip

from workbench.tui.lines.blocks import BLANK, Block, StyledTexts, hanging, strip_of, table_lines, wrap, wrap_text
from workbench.tui.theme import ACCENT, FAINT, GOOD, MODEL, MUTED, PLAIN, RAISED, STRONG, THINKING, TOOL, WARN
from workbench.util.text import visible

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode
    from rich.syntax import Syntax

_MAX_CODE_LINES = 24  # in one block
_MAX_BLOCK_CHARS = 3000
_OPENING_FENCE = re.compile(r"\s*(?P<marker>`{3,}(?=[^`]*$)|~{3,})\s*(?P<language>\S*)")
_TABLE_RULE = re.compile(r"[ |:-]*\|[ |:-]*$")  # the line under a table's header
_INLINE_STYLES = {"strong": STRONG, "em": Style(italic=True), "s": Style(strike=True), "link": Style(underline=True)}
_TOKEN_STYLES = {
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


class StreamingMarkdown:
    """Turns Markdown into blocks as it arrives: call `feed` with each delta, and read `blocks` at any time."""

    def __init__(self, text: str = "", style: Style = PLAIN, margin: StyledTexts = ()) -> None:
        self._style = style
        self._margin = margin
        self._gap = Block(BLANK.lines, margin)
        self._closed_blocks: list[Block] = []
        self._open_lines: list[str] = []  # the complete lines of the open block
        self._open_chars = 0
        self._partial_line = ""  # the text since the last line break
        self._fence: re.Match[str] | None = None  # the opening fence, while inside a code block
        self._needs_gap = False  # an empty line goes before the open block
        self.feed(text)

    @property
    def blocks(self) -> list[Block]:
        """The blocks of all the text so far. The closed ones are the same objects each time, and keep their layout."""
        if self._partial_line_may_be_fence():  # hide it, or its backticks would flash on the screen
            return self._closed_blocks + self._make_blocks(self._open_lines)
        return self._closed_blocks + self._make_blocks([*self._open_lines, self._partial_line])

    def feed(self, text: str) -> None:
        """Add text to the end. It may start or stop anywhere in a line."""
        *lines, partial_line = (self._partial_line + text).split("\n")
        for line in lines:
            self._add_line(self._split_long_line(line).removesuffix("\r"))
        self._partial_line = self._split_long_line(partial_line)

    def _partial_line_may_be_fence(self) -> bool:
        if not self._partial_line.strip("`~ "):
            return True
        return self._fence is None and _OPENING_FENCE.match(self._partial_line) is not None

    def _split_long_line(self, line: str) -> str:
        """Cut a very long line into closed blocks, at spaces where it has them. Return the short part that is left."""
        start = 0
        while len(line) - start > _MAX_BLOCK_CHARS:
            limit = start + _MAX_BLOCK_CHARS
            last_space = line.rfind(" ", start, limit)
            end = limit if last_space == -1 else last_space + 1
            self._open_lines.append(line[start:end])
            self._close_block()
            start = end
        return line[start:]

    def _add_line(self, line: str) -> None:
        """Take in a complete line. A fence ends the open block, and so does an empty line outside code."""
        if self._fence:
            is_closing_fence = line.strip().startswith(self._fence["marker"]) and not line.strip("`~ \t")
            if is_closing_fence:
                self._close_block()
                self._fence = None
                self._needs_gap = True
                return
        else:
            fence = _OPENING_FENCE.match(line)
            if fence or not line.strip():
                self._close_block()
                self._fence = fence
                self._needs_gap = bool(self._closed_blocks)
                return
        self._close_block_if_full()
        self._open_lines.append(line)
        self._open_chars += len(line)

    def _close_block_if_full(self) -> None:
        lines = self._open_lines
        if self._fence:
            if self._open_chars > _MAX_BLOCK_CHARS or len(lines) >= _MAX_CODE_LINES:
                self._close_block()
        elif self._open_chars > _MAX_BLOCK_CHARS:
            self._close_block()
            if len(lines) > 2 and _TABLE_RULE.match(lines[1]):
                self._open_lines = lines[:2]  # the rest of a table parses as one only under its header

    def _close_block(self) -> None:
        if self._open_lines:
            self._closed_blocks += self._make_blocks(self._open_lines)
            self._open_lines = []
            self._open_chars = 0
            self._needs_gap = False

    def _make_blocks(self, lines: list[str]) -> list[Block]:
        """Make a block of these lines, with the empty line before it if one is due."""
        if not lines:
            return []
        text = "\n".join(lines)
        if self._fence:
            layout = partial(_code_lines, text, self._fence["language"])
        else:
            layout = partial(_prose_lines, text, self._style)
        block = Block(layout, self._margin)
        return [self._gap, block] if self._needs_gap else [block]


def warm_up() -> None:
    """Load the parser and the highlighter now, so that the first reply does not wait for them."""
    _prose_lines("ready", PLAIN, 10)
    _code_lines("ready", "python", 10)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # kept out of the launch

    # HTML and link definitions would vanish from the screen, so they stay text.
    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")


@cache
def _highlighter(language: str) -> "Syntax":
    from rich.syntax import ANSISyntaxTheme, Syntax  # kept out of the launch

    theme = ANSISyntaxTheme({tuple(kind.split(".")): style for kind, style in _TOKEN_STYLES.items()})
    lexer = Syntax("", language or "text").lexer  # look it up once; given a name, Rich looks it up on every use
    return Syntax("", lexer or "text", theme=theme, word_wrap=True)


def _code_lines(text: str, language: str, width: int) -> list[Strip]:
    """Lay out highlighted code on a background that fills the width."""
    coloured = _highlighter(language).highlight(visible(text) + "\n")
    coloured.remove_suffix("\n")
    lines = (strip_of([" "]) + strip for strip in wrap_text(coloured, max(width - 1, 2)))
    return [strip.adjust_cell_length(width, PLAIN).apply_style(RAISED) for strip in lines]


def _prose_lines(text: str, style: Style, width: int) -> list[Strip]:
    """Parse and lay out one block of Markdown."""
    from markdown_it.tree import SyntaxTreeNode  # kept out of the launch

    # An indented block continues a list item in an earlier block. Parsed as it is, it could be taken for code.
    leading_spaces = len(text) - len(text.lstrip(" "))
    indent = " " * min(leading_spaces, width // 2)
    root = SyntaxTreeNode(_parser().parse(dedent(text)))
    return hanging([indent], _node_lines(root, style, width - len(indent)))


def _node_lines(node: "SyntaxTreeNode", style: Style, width: int) -> list[Strip]:
    """Lay out a node of the syntax tree, with everything under it."""
    match node.type:
        case "inline":
            return wrap(_inline_spans(node, style), width)
        case "heading":
            return _child_lines(node, style + STRONG + ACCENT, width)
        case "fence" | "code_block":
            return _code_lines(node.content.removesuffix("\n"), node.info.strip(), width)
        case "hr":
            return [strip_of([("─" * width, FAINT)])]
        case "blockquote":
            return [strip_of([("│ ", FAINT)]) + strip for strip in _child_lines(node, style + MUTED, width - 2)]
        case "list_item":
            number = node.info  # empty in a bulleted list
            mark = f"{number}{node.markup} " if number else "• "
            return hanging([(mark, MUTED)], _child_lines(node, style, width - len(mark)))
        case "table":
            rows = [row for head_or_body in node.children for row in head_or_body.children]
            return table_lines([[_inline_spans(cell, style) for cell in row.children] for row in rows], width)
    return _child_lines(node, style, width)


def _child_lines(node: "SyntaxTreeNode", style: Style, width: int) -> list[Strip]:
    return [strip for child in node.children for strip in _node_lines(child, style, max(width, 2))]


def _inline_spans(node: "SyntaxTreeNode", style: Style) -> StyledTexts:
    """Turn inline Markdown into spans. A link's address is shown after its text."""
    match node.type:
        case "text":
            return [(node.content, style)]
        case "code_inline":
            return [(node.content, style + TOOL)]
        case "softbreak" | "hardbreak":
            return ["\n"]
    child_style = style + _INLINE_STYLES.get(node.type, PLAIN)
    spans = [span for child in node.children for span in _inline_spans(child, child_style)]
    if node.type in ("link", "image") and node.markup != "autolink":
        address = node.attrs.get("href") or node.attrs.get("src", "")
        spans.append((f" ({address})", MUTED))
    return spans
