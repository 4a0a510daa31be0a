"""What the chat shows before anything has been said."""

from workbench.agent.skills import first_paragraph
from workbench.session.display import one_line
from workbench.tui.desk import Desk
from workbench.tui.labels import counted
from workbench.tui.lines.blocks import BLANK, Document, Section, Spans, heading, line, paragraph, table
from workbench.tui.look import KEY, MUTED, STRONG, TOOL, link

_TOUR = [
    ("enter", "Ask something, and the agent runs."),
    ("ctrl+n", "Or send it a step at a time."),
    ("escape", "Leave the box, and pick a step."),
    ("e", "Edit a result. Then c shows what the agent would have done."),
    ("p", "Replay the run, for free."),
]


def welcome(desk: Desk) -> Document:
    opening = [BLANK, paragraph(("A debugger for your agent's tool loop.", STRONG))]
    if not desk.bench.agent.listing.has_agent:
        return [opening, _offer(desk)]
    tour: list[list[Spans]] = [[[(key, KEY)], [about]] for key, about in _TOUR]
    reloads = paragraph(("Save a skill, the prompt or a tool, and the next request has it.", MUTED))
    return [opening, [heading("Try this"), table(tour, headed=False), BLANK, reloads], _tools(desk)]


def _offer(desk: Desk) -> Section:
    return [
        BLANK,
        paragraph(f"There is no agent in {desk.bench.folder}: no prompts/system.md, skills/ or tools/."),
        BLANK,
        paragraph(
            ("ctrl+s", KEY + link("init")), (" copies the example agent here. It overwrites nothing.", link("init"))
        ),
        BLANK,
        paragraph(("ctrl+o", KEY + link("open")), (" opens a session or a Claude Code run.", link("open"))),
    ]


def _tools(desk: Desk) -> Section:
    if not desk.bench.ready:
        return [heading("This agent", ("loading its tools…", MUTED))]
    blueprint = desk.bench.blueprints[""]
    tools = [tool for tool in blueprint.tools if tool.kind != "builtin"]
    summary = f"{counted(len(tools), 'tool')}, {counted(len(blueprint.skills), 'skill')}"
    rows = [line((tool.name, TOOL), " ", (one_line(first_paragraph(tool.description)), MUTED)) for tool in tools]
    return [heading("This agent", (summary, MUTED)), *rows]
