"""What the chat shows before anything has been said."""

from workbench.agent.skills import first_paragraph
from workbench.tui.lines.blocks import BLANK, Document, Section, Spans, heading, line, paragraph, table
from workbench.tui.theme import KEY, MUTED, STRONG, TOOL, link
from workbench.tui.view_state import ViewState
from workbench.util.text import counted, one_line

_TOUR = [
    ("enter", "Ask something, and the agent runs."),
    ("ctrl+n", "Or send it a step at a time."),
    ("escape", "Leave the box, and pick a step."),
    ("e", "Edit a result. Then c shows what the agent would have done."),
    ("p", "Replay the run, for free."),
]


def welcome(state: ViewState) -> Document:
    opening = [BLANK, paragraph(("A debugger for your agent's tool loop.", STRONG))]
    if not state.runtime.agent.scan.has_agent:
        return [opening, _offer(state)]
    tour: list[list[Spans]] = [[[(key, KEY)], [about]] for key, about in _TOUR]
    reloads = paragraph(("Save a skill, the prompt or a tool, and the next request has it.", MUTED))
    return [opening, [heading("Try this"), table(tour, headed=False), BLANK, reloads], _tools(state)]


def _offer(state: ViewState) -> Section:
    return [
        BLANK,
        paragraph(f"There is no agent in {state.runtime.folder}: no prompts/system.md, skills/ or tools/."),
        BLANK,
        paragraph(
            ("ctrl+s", KEY + link("init")), (" copies the example agent here. It overwrites nothing.", link("init"))
        ),
        BLANK,
        paragraph(("ctrl+o", KEY + link("open")), (" opens a session or a Claude Code run.", link("open"))),
    ]


def _tools(state: ViewState) -> Section:
    if not state.runtime.ready:
        return [heading("This agent", ("loading its tools…", MUTED))]
    spec = state.runtime.specs[""]
    tools = [tool for tool in spec.tools if tool.kind != "builtin"]
    summary = f"{counted(len(tools), 'tool')}, {counted(len(spec.skills), 'skill')}"
    rows = [line((tool.name, TOOL), " ", (one_line(first_paragraph(tool.description)), MUTED)) for tool in tools]
    return [heading("This agent", (summary, MUTED)), *rows]
