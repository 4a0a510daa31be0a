"""The tab that lists today's skills or another program's files, and whatever is wrong in the agent's files."""

from collections import defaultdict
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from workbench.agent.files import Problem
from workbench.session.history import History
from workbench.session.loads import skills_loaded
from workbench.session.spec import Skill
from workbench.session.spend import compact, estimate_tokens
from workbench.session.steps import Result
from workbench.tui.labels import joined
from workbench.tui.lines.blocks import BLANK, LazySequence, LineDocument, Section, line, paragraph
from workbench.tui.tabs.sources import source_entry
from workbench.tui.theme import ACCENT, BAD, GOOD, MUTED, STRONG, WARN, link
from workbench.tui.view_state import ViewState
from workbench.util.text import one_line

if TYPE_CHECKING:
    from workbench.agent.folder import Agent
    from workbench.sources.overview import SourceUse

_MODES = {"always": ("● always", GOOD), "on-demand": ("◐ on demand", ACCENT), "off": ("○ off", MUTED)}
_NO_SKILLS = "No skills yet. skills/NAME.md goes into the prompt, and skills/NAME/SKILL.md is loaded on demand."
_NO_SOURCES = "None of this run's text has been traced to a file of this folder."


class OwnedSkill(NamedTuple):
    """A skill, with the agent or sub-agent that has it."""

    agent: "Agent"
    skill: Skill

    @property
    def path(self) -> str:
        return self.agent.path_prefix + self.skill.path


def entries(state: ViewState) -> "list[Problem | OwnedSkill | SourceUse]":
    """What the tab lists, in its order: the problems, and then the skills. Of another program, its files."""
    if state.is_programs_run:
        return [*state.source_uses]
    return [*agent_entries(state)]


def agent_entries(state: ViewState) -> list[Problem | OwnedSkill]:
    skills = [OwnedSkill(agent, skill) for agent in state.debugger.agent.walk() for skill in agent.skills]
    return [*state.debugger.problems, *skills]


def skills_tab(state: ViewState) -> LineDocument:
    listed = entries(state)
    if not listed:
        return [[BLANK, paragraph((_NO_SOURCES if state.is_programs_run else _NO_SKILLS, MUTED))]]
    loads = _loads_on(state.timeline.history).by_agent_and_skill()

    def section(index: int) -> Section:
        entry = listed[index]
        if isinstance(entry, Problem):
            return [line((f"✗ {entry.path}:{entry.line}", BAD + STRONG)), paragraph((entry.message, BAD)), BLANK]
        if not isinstance(entry, OwnedSkill):
            return source_entry(entry)
        agent, skill = entry
        mode, style = _MODES[skill.mode]
        numbers = loads.get((agent.name, skill.name), [])
        used = f"loaded at step {', '.join(map(str, numbers[-3:]))}" if numbers else ""
        size = f"~{compact(estimate_tokens(len(skill.text.encode())))} tokens"
        return [
            line(
                (f"{agent.name}/{skill.name}".removeprefix("/"), STRONG),
                right=[(mode, style + link("skill_mode", index))],
            ),
            line(one_line(skill.description)),
            paragraph(*joined([(entry.path, MUTED), (size, MUTED), (used, WARN)])),
            BLANK,
        ]

    return LazySequence(len(listed), section)


class _SkillLoads:
    """The steps at which each agent loaded each skill. A result is searched only once."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._searched = 0
        self._numbers: defaultdict[tuple[str, str], list[int]] = defaultdict(list)

    def by_agent_and_skill(self) -> dict[tuple[str, str], list[int]]:
        for step in self._history.steps[self._searched :]:
            if isinstance(step, Result) and not step.is_error:
                for invocation in self._history.by_step.get(step.id, ()):
                    for name in skills_loaded(invocation.call, step, invocation.spec):
                        self._numbers[invocation.spec.name, name].append(step.number)
        self._searched = len(self._history.steps)
        return self._numbers


_loads_on = lru_cache(maxsize=4)(_SkillLoads)
