"""Finding the replies that a saved file has made stale, and forking to run again with the current files."""

from collections import defaultdict
from typing import Literal

from workbench.errors import InputError
from workbench.loop.policy import Policy
from workbench.session.api_rules.turns import sendable
from workbench.session.edits import fork
from workbench.session.history import History, ToolInvocation
from workbench.session.loads import files_loaded, holds_skill
from workbench.session.spec import LOAD_SKILL, AgentSpec, Skill
from workbench.session.steps import Fork, Reply, Result, Setup, Step, User
from workbench.session.tree import Branch, Session

RerunSource = Literal["recorded", "live"]  # where a rerun gets its tool results or its model replies


def loads_skill(invocation: ToolInvocation, skill: Skill) -> bool:
    """Whether a call's result holds a skill's text, in this version or in the one that the agent had then."""
    result = invocation.result
    if result is None or result.origin == "edited":
        return False
    recorded_version = invocation.spec.skills_by_name.get(skill.name, skill)
    return any(holds_skill(result.text, version) for version in {skill, recorded_version})


class _SetupComparison:
    """How a recorded setup differs from the current agent."""

    def __init__(self, old: AgentSpec, new: AgentSpec) -> None:
        self.old = old
        self.affects_every_request = _preamble(old) != _preamble(new)
        # The current version of each changed skill, or None if it was removed.
        self.changed_skills = {
            skill.name: new.skills_by_name.get(skill.name) for skill in set(old.skills) - set(new.skills)
        }
        self.changed_files = {file for file, _ in old.skill_files.items() ^ new.skill_files.items()}
        self.affects_loads = bool(self.changed_skills or self.changed_files)

    def outdates(self, invocation: ToolInvocation) -> bool:
        """Whether a call loaded a skill or a skill's file that has changed since."""
        if not self.changed_files.isdisjoint(files_loaded(invocation.call, invocation.result)):
            return True
        return any(
            _loaded_old_text(invocation, self.old.skills_by_name[name], new)
            for name, new in self.changed_skills.items()
        )


def _loaded_old_text(invocation: ToolInvocation, old: Skill, new: Skill | None) -> bool:
    if not loads_skill(invocation, old):
        return False
    if new is None or new.mode == "off":
        return True
    if invocation.call.name == LOAD_SKILL:  # it gives only the body, so a change to the frontmatter does not count
        return new.body != old.body
    return new.text != old.text


def _preamble(spec: AgentSpec) -> object:
    """The parts of a spec that shape every request, for comparing."""
    tools = [(tool.definition, tool.max_result_chars, tool.untrusted) for tool in spec.tools]
    return spec.model, spec.system, tools, spec.options, spec.betas


def stale_replies(session: Session, history: History, policy: Policy) -> list[Reply]:
    """The replies whose request would be different with the current files, or that ran a script since saved."""
    stale = _replies_to_old_text(session, history, policy)
    if not policy.file_hashes:
        return stale
    for invocation in history.invocations:
        if invocation.answer and policy.ran_old_code(invocation.spec.name, invocation.answer):
            # The reply that made the call is marked too, so that a rerun starts before the call.
            later = [step for step in history.steps if isinstance(step, Reply) and step.id >= invocation.call.reply.id]
            return [reply for reply in stale if reply.id < later[0].id] + later
    return stale


def _replies_to_old_text(session: Session, history: History, policy: Policy) -> list[Reply]:
    """The replies whose request would be different with the current files."""
    by_setup = {
        step.id: _SetupComparison(step.spec, policy.spec(session, history, step.spec.name, step.scope))
        for step in history.steps
        if type(step) is Setup
    }
    if not any(each.affects_every_request or each.affects_loads for each in by_setup.values()):
        return []
    stale = []
    # These three go by scope, since the main agent and each sub-agent have a conversation of their own.
    comparisons: dict[str, _SetupComparison] = {}
    results: defaultdict[str, list[ToolInvocation]] = defaultdict(list)
    holds_old_text: dict[str, bool] = {}
    for step in history.steps:
        scope = step.scope
        if isinstance(step, Setup):
            comparison = by_setup[step.id]
            comparisons[scope] = comparison
            holds_old_text[scope] = comparison.affects_loads and any(map(comparison.outdates, results[scope]))
        elif isinstance(step, User) and scope:  # a sub-agent starts each task with an empty conversation
            results.pop(scope, None)
        elif scope not in comparisons:
            continue
        elif isinstance(step, Result):
            for invocation in history.by_step.get(step.id, ()):
                results[scope].append(invocation)
                holds_old_text[scope] = holds_old_text[scope] or comparisons[scope].outdates(invocation)
        elif isinstance(step, Reply) and step.origin != "edited":
            request_differs = comparisons[scope].affects_every_request or holds_old_text[scope]
            if request_differs:
                stale.append(step)
    return stale


def starting_step(session: Session, branch: Branch, policy: Policy) -> Step:
    """Where a rerun starts by default: at the first stale reply, or else the first reply, or the first message."""
    history = branch.history
    if stale := stale_replies(session, history, policy):
        return stale[0]
    for step in history.steps:
        if isinstance(step, Reply):
            return step
    if history.messages:
        return history.messages[0]
    raise InputError("There is nothing to rerun yet.")


def fork_to_rerun(
    session: Session,
    branch: Branch,
    start: Step,
    *,
    tools: RerunSource = "recorded",
    model: RerunSource = "live",
    label: str = "rerun",
    sample: bool = False,
) -> Branch:
    """A branch on which `start` is the first step to happen again. Nothing runs until a runner is given it.

    It becomes the current branch, unless it is a `sample`.
    """
    if model == "live" and isinstance(start, Reply) and not sendable(session.path(start.parent)):
        raise InputError(f"The recording lacks the message that step {start.number} answers. Rerun from a later step.")
    fork_step = Fork(label=label, tools=tools, model=model, resend=True, sample=sample)
    return fork(session, branch, start.parent, fork_step, switch=not sample)
