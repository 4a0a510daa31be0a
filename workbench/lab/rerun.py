"""Finding the replies that a saved file has made stale, and forking to run again with the current files."""

from collections import defaultdict
from typing import Literal

from msgspec import structs

from workbench.errors import InputError
from workbench.loop.policy import Policy
from workbench.loop.program_calls import first_outdated_call
from workbench.providers.backend import OFFLINE
from workbench.session.api_rules.turns import sendable
from workbench.session.edits import fork
from workbench.session.format_one import source_sent
from workbench.session.history import History
from workbench.session.spans import Span
from workbench.session.spec import AgentSpec
from workbench.session.steps import Fork, Notice, Reply, Result, Setup, Step
from workbench.session.tree import Branch, Session
from workbench.sources.splicing import SourceTexts, splice_for

RerunSource = Literal["recorded", "live"]  # where a rerun gets its tool results or its model replies


class _SetupComparison:
    """How a recorded setup differs from the current agent."""

    def __init__(self, session: Session, history: History, setup: Setup, policy: Policy) -> None:
        old = setup.spec
        if old.external:
            new = structs.replace(old, model=policy.chosen_model or old.model)
        else:
            new = policy.own_spec(session, history, old.name, setup.scope)
        if new.model == OFFLINE and old.model != OFFLINE:  # the stand-in only fills in for the recorded model
            new = structs.replace(new, model=old.model, options=old.options, betas=old.betas)
        self._session = session
        self._sources = policy.sources
        self._sent = {splice.key: (splice.new, splice.problem) for splice in old.splices}
        self._setup = setup
        self.affects_every_request = _preamble(old) != _preamble(new) or self.outdates(setup)

    def outdates(self, step: Step) -> bool:
        """Whether a step has text from a file, and today's would differ from what was sent under this setup."""
        for span in self._session.spans.get(step.id, ()):
            source = source_sent(self._setup, span)
            in_force = {span.file: source} if source else {}
            sent = self._sent.get(span.key) or _text_with(span, SourceTexts(files=in_force, masked=in_force))
            if sent != _text_with(span, self._sources):
                return True
        return False


def _text_with(span: Span, texts: SourceTexts) -> tuple[str, str]:
    splice = splice_for(span, texts)
    return (splice.new, splice.problem) if splice else (span.text, "")


def _preamble(spec: AgentSpec) -> object:
    """The parts of a spec that shape every request, for comparing."""
    tools = [(tool.definition, tool.max_result_chars, tool.untrusted) for tool in spec.tools]
    return spec.model, spec.system, tools, spec.options, spec.betas


def stale_replies(session: Session, history: History, policy: Policy) -> list[Reply]:
    """The replies whose request would be different with the current files, or that ran a script since saved."""
    stale = _replies_to_old_text(session, history, policy)
    if call := first_outdated_call(session, history, policy.sources):
        stale = _stale_from(call.reply, stale, history)
    if not policy.file_hashes:
        return stale
    for invocation in history.invocations:
        if invocation.answer and policy.ran_old_code(invocation.spec.name, invocation.answer):
            return _stale_from(invocation.call.reply, stale, history)
    return stale


def _stale_from(caller: Reply, stale: list[Reply], history: History) -> list[Reply]:
    """Add the replies after a call that must be made again, and its own, so that a rerun starts before the call."""
    later = [step for step in history.steps if isinstance(step, Reply) and step.id >= caller.id]
    return [reply for reply in stale if reply.id < caller.id] + later


def _replies_to_old_text(session: Session, history: History, policy: Policy) -> list[Reply]:
    """The replies whose request would be different with the current files."""
    by_setup = {
        step.id: _SetupComparison(session, history, step, policy) for step in history.steps if type(step) is Setup
    }
    if not session.spans and not any(each.affects_every_request for each in by_setup.values()):
        return []
    stale = []
    # These three go by scope, since the main agent and each sub-agent have a conversation of their own.
    comparisons: dict[str, _SetupComparison] = {}
    with_sources: defaultdict[str, list[Step]] = defaultdict(list)
    holds_old_text: dict[str, bool] = {}
    for step in history.steps:
        scope = step.scope
        if isinstance(step, Setup):
            comparisons[scope] = by_setup[step.id]
            holds_old_text[scope] = any(map(comparisons[scope].outdates, with_sources[scope]))
        elif isinstance(step, Reply):
            for call in step.calls:  # a sub-agent starts each task with an empty conversation
                with_sources.pop(call.inner_scope, None)
            comparison = comparisons.get(scope)
            if comparison and step.origin != "edited" and (comparison.affects_every_request or holds_old_text[scope]):
                stale.append(step)
        else:
            if isinstance(step, Notice) and step.restarts:
                with_sources[scope], holds_old_text[scope] = [], False
            if step.id in session.spans:
                with_sources[scope].append(step)
                if scope in comparisons and comparisons[scope].outdates(step):
                    holds_old_text[scope] = True
    return stale


def starting_step(session: Session, branch: Branch, policy: Policy) -> Step:
    """Where a rerun starts by default: at the first stale reply, or else the first reply, or the first message.

    A result that an edit cannot be carried over to is where it starts instead, so that its tool is asked again.
    """
    history = branch.history
    if stale := stale_replies(session, history, policy):
        for step in history.steps:
            if isinstance(step, Result) and step.id < stale[0].id and policy.cannot_update(session, step.id):
                return step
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
