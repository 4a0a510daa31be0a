"""Styles named for their meaning, and the dark and light themes that colour them.

A style names an ANSI colour, and the current theme turns that into a real colour as a line is drawn. So lines that
have been laid out stay valid when the theme changes.
"""

from functools import lru_cache

from rich.style import Style
from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.theme import Theme

PLAIN = Style()
STRONG = Style(bold=True)
MUTED = Style(color="bright_black")  # secondary text
FAINT = Style(color="white")  # rules and separators
GOOD = Style(color="green")
BAD = Style(color="red")
WARN = Style(color="yellow")
ACCENT = Style(color="blue")
MODEL = Style(color="magenta")
TOOL = Style(color="cyan")
KEY = ACCENT + STRONG  # the name of a key to press
THINKING = MUTED + Style(italic=True)
RAISED = Style(bgcolor="black")  # the background of code, and of the row under a cursor
INVERTED = Style(reverse=True)

DARK = "workbench-dark"
LIGHT = "workbench-light"


@lru_cache(maxsize=1024)
def link(action: str, *arguments: int | str) -> Style:
    """Return a style that makes text clickable. A click calls the screen's `action_do(action, *arguments)`."""
    argument_list = ", ".join(repr(value) for value in (action, *arguments))
    return Style.from_meta({"@click": f"screen.do({argument_list})"})


def _theme(
    name: str,
    *,
    background: str,
    foreground: str,
    raised: str,
    red: str,
    green: str,
    yellow: str,
    blue: str,
    magenta: str,
    cyan: str,
    faint: str,
    muted: str,
) -> tuple[Theme, TerminalTheme]:
    """Make the theme for Textual's widgets, and the palette that colours the styles above."""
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
    # In ANSI order. The places of black, white and bright black hold the three greys.
    normal = [Color.parse(colour).rgb for colour in (raised, red, green, yellow, blue, magenta, cyan, faint)]
    bright = [Color.parse(muted).rgb, *normal[1:]]
    return theme, TerminalTheme(Color.parse(background).rgb, Color.parse(foreground).rgb, normal, bright)


THEMES = {
    DARK: _theme(
        DARK,
        background="#14161c",
        foreground="#d9dde7",
        raised="#252a37",
        red="#f47c8c",
        green="#93cf7d",
        yellow="#e6b866",
        blue="#79a8f7",
        magenta="#c39cf5",
        cyan="#66cbd3",
        faint="#434a5e",
        muted="#8a92a8",
    ),
    LIGHT: _theme(
        LIGHT,
        background="#fbfbf9",
        foreground="#23272f",
        raised="#e8ebf1",
        red="#c1273d",
        green="#27762f",
        yellow="#925d00",
        blue="#1e5fcc",
        magenta="#7b3fc0",
        cyan="#0a717e",
        faint="#bcc2cf",
        muted="#636b7d",
    ),
}
