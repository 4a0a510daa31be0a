"""Policies for runs that nobody watches. They carry no consent, so a write is never run."""

from dataclasses import replace

from msgspec import structs

from workbench.errors import InputError
from workbench.loop.consent import Consent
from workbench.loop.external import usable_options, with_current_code
from workbench.loop.policy import Policy, program_in
from workbench.loop.runtime import AgentRuntime
from workbench.providers.client import missing_credentials
from workbench.session.history import History
from workbench.session.request import Request, RequestBuilder
from workbench.session.spec import AgentSpec
from workbench.session.steps import Reply, Setup, Step
from workbench.session.tree import Session
from workbench.sources.splicing import SourceTexts, as_recorded, slots_in
from workbench.sources.variants import Variant


def current_policy(runtime: AgentRuntime) -> Policy:
    """The current agent, with no breakpoints and no consent. Raises InputError if it still needs the user's trust."""
    if requests := runtime.trust_requests:
        raise InputError(f"{requests[0].message} Allow it first, with --approve {requests[0].token}.")
    return replace(runtime.policy(), breakpoints=(), consent=Consent(), reruns=True)


def recorded_policy(runtime: AgentRuntime, session: Session, history: History, start: Step) -> Policy:
    """The agent and its source files as they were when `start` happened, with its tools run by their current code."""
    specs = dict(runtime.specs)
    as_they_were = recorded_specs(runtime, history, start)
    for name, recorded in as_they_were.items():
        current_tools = runtime.specs[name].tools_by_name if name in runtime.specs and not recorded.external else {}
        tools = tuple(with_current_code(tool, current_tools.get(tool.name)) for tool in recorded.tools)
        specs[name] = structs.replace(recorded, tools=tools)

    runtime.span_finder(session).catch_up()
    spans = [span for step in history.steps for span in session.spans.get(step.id, ())]
    in_force = [splice for spec in as_they_were.values() for splice in spec.splices]
    main, program = specs[""], program_in(session, history)
    settings = runtime.agent.settings
    return Policy(
        specs,
        settings.limits,
        merges_external=False,
        sources=SourceTexts(recorded=as_recorded(spans, in_force), slots=slots_in(in_force), is_recorded=True),
        reruns=True,
        chosen_model=main.model if program and main.model != program.model else "",
        settings=settings,
    )


def request_with(
    runtime: AgentRuntime, session: Session, reply: Reply, variant: Variant, *, recorded: bool = False
) -> Request:
    """The request that `reply` answered, with a variant over today's files or, if `recorded`, over those of then.

    Raises an `InputError` that names the file if a change cannot be carried over.
    """
    history = History(session.path(reply.parent))
    if recorded:
        policy = recorded_policy(runtime, session, session.branch_of(reply.id).history, reply)
    else:
        policy = current_policy(runtime)
    policy = runtime.with_sources(policy, session, history).with_variant(variant)
    spec = policy.spec(session, history, history.spec(reply.scope).name, reply.scope)
    if stop := policy.obstacle(session, history, spec, reply.scope):
        raise InputError(stop.message)
    return RequestBuilder(session).build(history.steps, spec, reply.scope)


def recorded_specs(runtime: AgentRuntime, history: History, start: Step) -> dict[str, AgentSpec]:
    """Each agent's spec as it was when `start` happened, ready to send. The runtime's tools need not be loaded."""
    recorded: dict[str, AgentSpec] = {}
    for step in history.steps:
        if isinstance(step, Setup) and (step.id < start.id or step.spec.name not in recorded):
            recorded[step.spec.name] = step.spec
    return {name: _with_reachable_model(spec, runtime) for name, spec in recorded.items()}


def _with_reachable_model(spec: AgentSpec, runtime: AgentRuntime) -> AgentSpec:
    """Keep the recorded model if we can call it, and otherwise use the current agent's."""
    environment = runtime.agent.environment
    if spec.external:
        out_of_reach = "claude" not in spec.model or missing_credentials(spec.model, environment)
        if out_of_reach and runtime.policy().chosen_model:
            return structs.replace(spec, model=runtime.model, options=runtime.specs[""].options)
        return spec
    if missing_credentials(spec.model, environment):
        return structs.replace(spec, model=runtime.model, options=runtime.specs[""].options)
    return structs.replace(spec, options=usable_options(spec, runtime.agent.settings.request_options(spec.model)))
