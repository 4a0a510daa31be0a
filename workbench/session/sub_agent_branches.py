"""Under attach, a sub-agent that works while another agent does is stored on a branch of its own. This finds those."""

from workbench.session.paths import Steps, conversation, is_answer, last_content_step
from workbench.session.steps import Reply, Result, Step
from workbench.session.tree import Branch, Session

SUB_AGENT_LABEL = "sub-agent "  # of such a branch, before the sub-agent's name


def sub_agent_branches(session: Session) -> list[Branch]:
    forks = ((branch, branch.fork) for branch in session.branches)
    return [branch for branch, fork in forks if fork and fork.scope and fork.label.startswith(SUB_AGENT_LABEL)]


def forks_from(branch: Branch, path: Steps) -> bool:
    """Whether a branch begins after one of the steps of `path`."""
    return branch.fork is not None and any(step.id == branch.fork.parent for step in path)


def steps_on_own_branch(session: Session, answer: Result) -> list[Step]:
    """Return all the steps of the sub-agent behind a call's result, if it had a branch of its own. Otherwise none."""
    copy, answer = answer, _original(session, answer)
    scope = f"{answer.scope}/{answer.index}"
    if answer.origin == "edited" or not any(each.fork and each.fork.scope == scope for each in session.branches):
        return []
    call = session.call_of(answer)
    if call is None or _follows_its_sub_agent(session, answer) or _follows_its_sub_agent(session, copy):
        return []
    for branch in sub_agent_branches(session):
        steps = branch.history.steps
        callers = [step for step in steps if isinstance(step, Reply) and step.scope == answer.scope]
        if branch.fork and branch.fork.scope == scope and callers and callers[-1].id == call.reply.id:
            return conversation(steps, scope)
    return []


def steps_off_path(session: Session, answer: Result) -> list[Step]:
    """Return the steps of a call's sub-agent, and of its own sub-agents, that the path to the call's result lacks."""
    own = steps_on_own_branch(session, answer)
    if not own:
        return []
    on_path = {step_id for step in session.path(answer.id) for step_id in (step.id, step.source)}
    found: list[Step] = []
    for step in session.path(own[-1].id):
        if step.id >= own[0].id and step.id not in on_path and f"{step.scope}/".startswith(f"{own[0].scope}/"):
            if isinstance(step, Result):
                found += steps_off_path(session, step)
            found.append(step)
    return found


def _follows_its_sub_agent(session: Session, result: Result) -> bool:
    """Whether the sub-agent's answer is on the path to the result of its call."""
    return is_answer(last_content_step(session.path(result.id), f"{result.scope}/{result.index}"))


def _original(session: Session, result: Result) -> Result:
    """The result that a rerun has reused, or else the result itself."""
    while result.origin == "recorded" and result.source < result.id:
        source = session.steps.get(result.source)
        if not isinstance(source, Result):
            break
        result = source
    return result
