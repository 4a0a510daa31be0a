"""Which steps a save has made stale, and forking there to run again with today's files."""

from collections import defaultdict
from typing import Literal

from workbench.errors import InputError
from workbench.loop.policy import Policy
from workbench.session.edits import fork
from workbench.session.history import History, ToolInvocation
from workbench.session.loads import files_loaded, holds_skill
from workbench.session.messages import sendable
from workbench.session.spec import LOAD_SKILL, AgentSpec, Skill
from workbench.session.steps import Fork, Reply, Result, Setup, Step, User
from workbench.session.tree import Branch, Session

AnswerSource = Literal["recorded", "live"]


def is_load(invocation: ToolInvocation, skill: Skill) -> bool:
    """Whether a result holds a skill: this version, or the one of its day, which a request replaces with this."""
    result, then = invocation.result, invocation.spec.skills_by_name.get(skill.name, skill)
    return bool(result and result.origin != "edited" and any(holds_skill(result.text, each) for each in {skill, then}))


class _Comparison:
    """How one recorded setup differs from today's."""

    def __init__(self, old: AgentSpec, new: AgentSpec) -> None:
        self.everywhere = _preamble(old) != _preamble(new)
        self.changed = {skill.name: new.skills_by_name.get(skill.name) for skill in set(old.skills) - set(new.skills)}
        self.changed_files = {file for file, _ in old.skill_files.items() ^ new.skill_files.items()}
        self.in_loads = bool(self.changed or self.changed_files)
        self.old = old

    def outdates(self, load: ToolInvocation) -> bool:
        if not self.changed_files.isdisjoint(files_loaded(load.call, load.result)):
            return True
        return any(self._outdates(load, self.old.skills_by_name[name], new) for name, new in self.changed.items())

    def _outdates(self, load: ToolInvocation, old: Skill, new: Skill | None) -> bool:
        if not is_load(load, old):
            return False
        header_counts = load.call.name != LOAD_SKILL  # which gives only the body
        return new is None or new.mode == "off" or (new.text != old.text if header_counts else new.body != old.body)


def _preamble(spec: AgentSpec) -> object:
    tools = [(tool.definition, tool.max_result_chars, tool.untrusted) for tool in spec.tools]
    return spec.model, spec.system, tools, spec.options, spec.betas


def stale_replies(session: Session, history: History, policy: Policy) -> list[Reply]:
    """The model calls that today's files would send something else."""
    by_setup = {
        step.id: _Comparison(step.spec, policy.spec(session, history, step.spec.name, step.scope))
        for step in history.steps
        if type(step) is Setup
    }
    if not any(each.everywhere or each.in_loads for each in by_setup.values()):
        return []
    stale = []
    comparisons: dict[str, _Comparison] = {}
    results: defaultdict[str, list[ToolInvocation]] = defaultdict(list)
    outdated: dict[str, bool] = {}
    for step in history.steps:
        scope = step.scope
        if isinstance(step, Setup):
            comparison = comparisons[scope] = by_setup[step.id]
            outdated[scope] = comparison.in_loads and any(map(comparison.outdates, results[scope]))
        elif isinstance(step, User) and scope:
            results.pop(scope, None)
        elif scope not in comparisons:
            continue
        elif isinstance(step, Result):
            for invocation in history.by_step.get(step.id, ()):
                results[scope].append(invocation)
                outdated[scope] = outdated[scope] or comparisons[scope].outdates(invocation)
        elif isinstance(step, Reply) and step.origin != "edited" and (comparisons[scope].everywhere or outdated[scope]):
            stale.append(step)
    return stale


def starting_step(session: Session, branch: Branch, policy: Policy) -> Step:
    """The first model call that today's files change, or else the first."""
    history = branch.history
    replies = (step for step in history.steps if isinstance(step, Reply))
    start = (
        next(iter(stale_replies(session, history, policy)), None)
        or next(replies, None)
        or next(iter(history.messages), None)
    )
    if start is None:
        raise InputError("There is nothing to rerun yet.")
    return start


def fork_to_rerun(
    session: Session,
    branch: Branch,
    start: Step,
    *,
    tools: AnswerSource = "recorded",
    model: AnswerSource = "live",
    label: str = "rerun",
    sample: bool = False,
) -> Branch:
    """A branch on which `start` is the first step to happen again. Nothing runs until a runner is given it.

    It becomes the current branch, unless it is a `sample`.
    """
    if model == "live" and isinstance(start, Reply) and not sendable(session.path(start.parent)):
        raise InputError(f"The recording lacks the message that step {start.number} answers. Rerun from a later step.")
    how = Fork(label=label, tools=tools, model=model, resend=True, sample=sample)
    return fork(session, branch, start.parent, how, switch=not sample)
