"""What the panes show only of an attached program: its welcome, its banners and its output."""

from typing import TYPE_CHECKING

from workbench.tui.lines.blocks import BLANK, LineDocument, Section, StyledTexts, heading, long_text, paragraph, tinted
from workbench.tui.theme import BAD, KEY, MUTED, STRONG, TOOL, WARN, link

if TYPE_CHECKING:
    from workbench.debugger.program import ProgramTarget
    from workbench.session.tree import Branch


def program_welcome(program: "ProgramTarget", output: str) -> LineDocument:
    """What the chat shows until the program's first request."""
    if not program.options.command:
        return [[BLANK, paragraph(("Waiting for a program.", STRONG))], *_how_to_connect(program)]
    if program.exit_status is not None:
        printed = [[heading("It printed")], long_text(output)] if output else []
        return [[BLANK, paragraph((program.summary, STRONG))], *printed]
    headline = "Press c to start the program." if program.waits_to_start else "No request has come from the program."
    if program.is_replay:
        note = "Requests to the proxy are answered from the recording. The program's own tools do run."
    else:
        note = "Its traffic shows here, on its way to its model."
    return [[BLANK, paragraph((headline, STRONG)), BLANK, paragraph((note, MUTED))]]


def program_notices(program: "ProgramTarget", branch: "Branch") -> list[StyledTexts]:
    found: list[StyledTexts] = []
    if not program.owns(branch):
        headline = "A branch in the workbench's own loop. "
        found.append([(headline, WARN + STRONG), ("The program never sees it. [ and ] switch branches.", WARN)])
    if program.divergence:
        found.append([("Diverged. ", BAD + STRONG), ("O shows where.", BAD + link("output"))])
    if program.is_replay:
        found.append([("Replay: recorded replies. ", WARN), ("The program's own tools do run.", WARN + STRONG)])
    return found


def output_tab(program: "ProgramTarget", output: str) -> LineDocument:
    sections: list[Section]
    if not program.options.command:
        sections = _how_to_connect(program)
    elif output:
        sections = [[BLANK], long_text(output)]
    else:
        sections = [[BLANK], [paragraph(("It has printed nothing.", MUTED))]]
    if program.divergence:
        sections += [[heading("diverged")], tinted(program.divergence, BAD)]
    return sections


def _how_to_connect(program: "ProgramTarget") -> list[Section]:
    copy = link("copy")
    return [
        [BLANK, paragraph("Run this in its terminal, and then start it there:"), BLANK],
        tinted(program.export_line, TOOL),
        [BLANK, paragraph(("y", KEY + copy), (" copies the line.", copy))],
        [BLANK, paragraph(("Codex reads no such variable. After that line, start it as:", MUTED)), BLANK],
        tinted(program.codex_line, MUTED),
    ]
