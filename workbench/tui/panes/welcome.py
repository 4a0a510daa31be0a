"""What the chat shows before anything has been said."""

import time

from workbench.agent.files import Problem
from workbench.tui.lines.blocks import BLANK, Block, LineDocument, Section, StyledTexts, heading, line, paragraph, table
from workbench.tui.panes.program import program_welcome
from workbench.tui.theme import BAD, GOOD, INVERTED, KEY, MUTED, STRONG, TOOL, WARN, link
from workbench.tui.view_state import ViewState
from workbench.util.text import counted, one_line

_TOUR = [
    ("enter", "Ask, and the agent runs"),
    ("escape", "Go and pick a step"),
    ("e", "Edit what a tool said"),
    ("c", "Continue from your edit"),
    ("W", "Why did it do that?"),
    ("X", "Fix the line at fault"),
    ("r", "Rerun after a change"),
    ("T", "Keep the run as a test"),
]
_NOT_LOADED = (
    "This folder's code is new here or has changed, so none of it has run. "
    "Its tools load when you send a message, try a tool, or run lint or the tests."
)
_SKILLS_LISTED = 10
_PROBLEMS_LISTED = 3


def welcome(state: ViewState, *, with_tour: bool) -> LineDocument:
    if state.debugger.program:
        return program_welcome(state.debugger.program, state.program_output)
    opening = [BLANK, paragraph(("A debugger for your agent's tool loop.", STRONG))]
    if not state.debugger.agent.scan.has_agent:
        return [opening, _recent_runs(state), _no_agent(state)]
    return [
        opening,
        _problems(state),
        _questions(state),
        _recent_runs(state),
        tour(state) if with_tour else [],
        _skills(state),
        _this_agent(state),
    ]


def tour(state: ViewState) -> Section:
    """The keys that do the job, in their order. The empty history shows them or, where it is hidden, the chat."""
    if state.debugger.program or not state.debugger.agent.scan.has_agent:
        return []
    rows: list[list[StyledTexts]] = [[[(key, KEY)], [about]] for key, about in _TOUR]
    reloads = paragraph(("Save a skill, the prompt or a tool, and the next request has it.", MUTED))
    return [heading("Try this"), table(rows, headed=False), BLANK, reloads]


def listed_problems(state: ViewState) -> list[Problem]:
    """The problems that the welcome shows, so that no banner needs to."""
    return [] if state.timeline.steps else state.fatal_problems[:_PROBLEMS_LISTED]


def _problems(state: ViewState) -> Section:
    problems = listed_problems(state)
    if not problems:
        return []
    return [heading("Fix this first"), *(paragraph((one_line(str(each), 600), BAD)) for each in problems)]


def _questions(state: ViewState) -> Section:
    if not state.questions:
        return []
    rows = []
    for index, question in enumerate(state.questions):
        picks = link("pick_question", index)
        rows.append(line(("› ", KEY + picks), (one_line(question), picks)))
    return [heading("Ask", ("↓ or a click picks one", MUTED)), *rows]


def _skills(state: ViewState) -> Section:
    skills = state.debugger.specs[""].skills
    if not skills:
        return []
    rows = [line((skill.name, GOOD), " ", (one_line(skill.description), MUTED)) for skill in skills[:_SKILLS_LISTED]]
    if len(skills) > _SKILLS_LISTED:
        rows.append(line((f"and {len(skills) - _SKILLS_LISTED} more, in the inspector's Skills tab", MUTED)))
    return [heading("Skills"), *rows]


def _recent_runs(state: ViewState) -> Section:
    if not state.recent_runs:
        return []
    rows = []
    for index, run in enumerate(state.recent_runs):
        opens = link("open_recent_run", index)
        when = time.strftime("%b %d %H:%M", time.localtime(run.modified))
        title = one_line(run.title), (KEY + INVERTED + opens if index == state.picked_run else opens)
        rows.append(line(("› ", KEY + opens), (f"{when}  ", MUTED + opens), title))
    how = paragraph(
        ("↓", KEY), " and enter, or a click, opens one. ", ("ctrl+o", KEY + link("open_session")), " lists all."
    )
    return [heading("Claude Code's recent runs here"), *rows, BLANK, how]


def _no_agent(state: ViewState) -> Section:
    init, open_session = link("init"), link("open_session")
    if state.recent_runs:
        return [BLANK, paragraph(("ctrl+s", KEY + init), (" copies the workbench's example agent here.", MUTED + init))]
    return [
        BLANK,
        paragraph(f"There is no agent in {state.debugger.folder}: no prompts/system.md, skills/ or tools/."),
        BLANK,
        paragraph(("ctrl+s", KEY + init), (" copies the example agent here. It overwrites nothing.", init)),
        BLANK,
        paragraph(("ctrl+o", KEY + open_session), (" opens a session or a Claude Code run.", open_session)),
    ]


def _this_agent(state: ViewState) -> Section:
    """Its tools, or why they are not listed."""
    debugger = state.debugger
    spec = debugger.specs[""]
    skill_count = counted(len(spec.skills), "skill")
    rows: list[Block] = []
    if debugger.tools_loaded:
        tools = [tool for tool in spec.tools if tool.kind != "builtin"]
        summary = f"{counted(len(tools), 'tool')}, {skill_count}"
        rows += [line((tool.name, TOOL), " ", (_first_paragraph(tool.description), MUTED)) for tool in tools]
    elif debugger.tools_wanted or state.preloads_tools:
        summary = f"{skill_count}, loading its tools…"
    elif any(agent.tool_files or agent.servers for agent in debugger.agent.walk()):
        summary = f"{skill_count}, tools not loaded"
        rows.append(paragraph((_NOT_LOADED, WARN)))
    else:
        summary = skill_count
    if debugger.agent.tool_files or any(tool.kind == "python" for tool in spec.tools):
        rows += [BLANK, paragraph((f"Tools run on {debugger.tools_python}.", MUTED))]
    return [heading("This agent", (summary, MUTED)), *rows]


def _first_paragraph(description: str) -> str:
    return one_line(description.strip().partition("\n\n")[0])
