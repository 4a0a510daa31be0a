"""Styles by meaning, and the themes that colour them.

A style names an ANSI colour, which the theme in force turns into a real one. So nothing laid out depends on the theme.
"""

from functools import lru_cache

from rich.style import Style
from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.theme import Theme

PLAIN = Style()
STRONG = Style(bold=True)
MUTED = Style(color="bright_black")
FAINT = Style(color="white")
GOOD = Style(color="green")
BAD = Style(color="red")
WARN = Style(color="yellow")
ACCENT = Style(color="blue")
MODEL = Style(color="magenta")
TOOL = Style(color="cyan")
KEY = ACCENT + STRONG
THINKING = MUTED + Style(italic=True)
RAISED = Style(bgcolor="black")
INVERTED = Style(reverse=True)

DARK, LIGHT = "workbench-dark", "workbench-light"


@lru_cache(maxsize=1024)
def link(action: str, *arguments: int | str) -> Style:
    """Text in this style runs one of its screen's actions when it is clicked."""
    return Style.from_meta({"@click": f"screen.do({', '.join(map(repr, (action, *arguments)))})"})


def _theme(name: str, background: str, foreground: str, ansi: str) -> tuple[Theme, TerminalTheme]:
    colours = ansi.split()
    raised, red, green, yellow, blue, magenta, _, faint, muted = colours
    theme = Theme(
        name,
        primary=blue,
        secondary=magenta,
        accent=blue,
        warning=yellow,
        error=red,
        success=green,
        foreground=foreground,
        background=background,
        surface=background,
        panel=raised,
        dark=name == DARK,
        variables={"border-blurred": faint, "text-muted": muted},
    )
    back, fore, *palette = (Color.parse(colour).rgb for colour in (background, foreground, *colours, *colours[1:8]))
    return theme, TerminalTheme(back, fore, palette[:8], palette[8:])


THEMES = {
    DARK: _theme(DARK, "#14161c", "#d9dde7", "#252a37 #f47c8c #93cf7d #e6b866 #79a8f7 #c39cf5 #66cbd3 #434a5e #8a92a8"),
    LIGHT: _theme(
        LIGHT, "#fbfbf9", "#23272f", "#e8ebf1 #c1273d #27762f #925d00 #1e5fcc #7b3fc0 #0a717e #bcc2cf #636b7d"
    ),
}
