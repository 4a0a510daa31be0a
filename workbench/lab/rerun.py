"""Which steps a save has made stale, and forking there to run again with today's files."""

from collections import defaultdict
from typing import Literal

from workbench.errors import InputError
from workbench.loop.policy import Policy
from workbench.session.blueprint import LOAD_SKILL, Blueprint, Skill
from workbench.session.edits import fork
from workbench.session.loads import files_loaded, holds_skill
from workbench.session.messages import sendable
from workbench.session.steps import Fork, Reply, Result, Setup, Step, User
from workbench.session.trail import Exchange, Trail
from workbench.session.tree import Branch, Session

Source = Literal["recorded", "live"]


def is_load(exchange: Exchange, skill: Skill) -> bool:
    """Whether a result holds a skill: this version, or the one of its day, which a request replaces with this."""
    result, then = exchange.result, exchange.blueprint.skills_by_name.get(skill.name, skill)
    return bool(result and result.origin != "edited" and any(holds_skill(result.text, each) for each in {skill, then}))


class _Comparison:
    """How one recorded setup differs from today's."""

    def __init__(self, old: Blueprint, new: Blueprint) -> None:
        self.everywhere = _preamble(old) != _preamble(new)
        self.changed = {skill.name: new.skills_by_name.get(skill.name) for skill in set(old.skills) - set(new.skills)}
        self.changed_files = {file for file, _ in old.skill_files.items() ^ new.skill_files.items()}
        self.in_loads = bool(self.changed or self.changed_files)
        self.old = old

    def outdates(self, load: Exchange) -> bool:
        if not self.changed_files.isdisjoint(files_loaded(load.call, load.result)):
            return True
        return any(self._outdates(load, self.old.skills_by_name[name], new) for name, new in self.changed.items())

    def _outdates(self, load: Exchange, old: Skill, new: Skill | None) -> bool:
        if not is_load(load, old):
            return False
        header_counts = load.call.name != LOAD_SKILL  # which gives only the body
        return new is None or new.mode == "off" or (new.text != old.text if header_counts else new.body != old.body)


def _preamble(blueprint: Blueprint) -> object:
    tools = [(tool.definition, tool.max_result_chars, tool.untrusted) for tool in blueprint.tools]
    return blueprint.model, blueprint.system, tools, blueprint.options, blueprint.betas


def stale_replies(session: Session, trail: Trail, policy: Policy) -> list[Reply]:
    """The model calls that today's files would send something else."""
    by_setup = {
        step.id: _Comparison(step.blueprint, policy.blueprint(session, trail, step.blueprint.name, step.scope))
        for step in trail.steps
        if type(step) is Setup
    }
    if not any(each.everywhere or each.in_loads for each in by_setup.values()):
        return []
    stale = []
    comparisons: dict[str, _Comparison] = {}
    results: defaultdict[str, list[Exchange]] = defaultdict(list)
    outdated: dict[str, bool] = {}
    for step in trail.steps:
        scope = step.scope
        if isinstance(step, Setup):
            comparison = comparisons[scope] = by_setup[step.id]
            outdated[scope] = comparison.in_loads and any(map(comparison.outdates, results[scope]))
        elif isinstance(step, User) and scope:
            results.pop(scope, None)
        elif scope not in comparisons:
            continue
        elif isinstance(step, Result):
            for exchange in trail.by_step.get(step.id, ()):
                results[scope].append(exchange)
                outdated[scope] = outdated[scope] or comparisons[scope].outdates(exchange)
        elif isinstance(step, Reply) and step.origin != "edited" and (comparisons[scope].everywhere or outdated[scope]):
            stale.append(step)
    return stale


def starting_step(session: Session, policy: Policy) -> Step:
    """The first model call that today's files change, or else the first."""
    trail = session.branch.trail
    replies = (step for step in trail.steps if isinstance(step, Reply))
    start = (
        next(iter(stale_replies(session, trail, policy)), None)
        or next(replies, None)
        or next(iter(trail.messages), None)
    )
    if start is None:
        raise InputError("There is nothing to rerun yet.")
    return start


def fork_to_rerun(
    session: Session,
    start: Step,
    *,
    tools: Source = "recorded",
    model: Source = "live",
    label: str = "rerun",
    beside: Branch | None = None,
) -> Branch:
    """A branch on which `start` is the first step to happen again. Nothing runs until a runner is given it.

    It reruns the branch in view and takes its place, or it samples the branch `beside` and leaves the view alone.
    """
    if model == "live" and isinstance(start, Reply) and not sendable(session.path(start.parent)):
        raise InputError(f"The recording lacks the message that step {start.number} answers. Rerun from a later step.")
    left = beside.tip if beside else 0
    how = Fork(label=label, tools=tools, model=model, resend=True, left=left, sample=beside is not None)
    return fork(session, start.parent, how, switch=beside is None)
