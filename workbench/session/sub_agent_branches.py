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
    answer = _original(session, answer)
    scope = f"{answer.scope}/{answer.index}"
    if answer.origin == "edited" or not any(each.fork and each.fork.scope == scope for each in session.branches):
        return []
    call = session.call_of(answer)
    last_on_path = last_content_step(session.path(answer.id), scope)
    if call is None or (last_on_path and is_answer(last_on_path)):
        return []
    for branch in sub_agent_branches(session):
        steps = branch.history.steps
        callers = [step for step in steps if isinstance(step, Reply) and step.scope == answer.scope]
        if branch.fork and branch.fork.scope == scope and callers and callers[-1].id == call.reply.id:
            return conversation(steps, scope)
    return []


def _original(session: Session, result: Result) -> Result:
    """The result that a rerun has reused, or else the result itself."""
    while result.origin == "recorded" and result.source < result.id:
        source = session.steps.get(result.source)
        if not isinstance(source, Result):
            break
        result = source
    return result
