"""Everything besides the session that decides the next action: the current agent, limits, breakpoints and consent."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from msgspec import structs

from workbench.agent.settings import Limits, Settings
from workbench.analysis.query import Query
from workbench.loop.consent import Consent
from workbench.loop.external import as_program, merge_specs, unreachable_model, usable_options
from workbench.session.cassette import Cassette
from workbench.session.history import History
from workbench.session.spans import Splice
from workbench.session.spec import AgentSpec
from workbench.session.steps import Result, Stop
from workbench.session.tree import Session
from workbench.sources.agents import sources_of_request, varied_agent
from workbench.sources.splicing import SourceTexts, splice_for, splices_for
from workbench.sources.variants import Variant


@dataclass(frozen=True)
class Policy:
    """Plain data, with no callback and no path to open. `AgentRuntime` reads the files, and puts their text here."""

    specs: dict[str, AgentSpec]  # by agent name; "" is the main agent
    limits: Limits = field(default_factory=Limits)
    breakpoints: tuple[Query, ...] = ()
    consent: Consent = field(default_factory=Consent)
    blocker: Stop | None = None  # something that the user must settle before any model is asked
    merges_external: bool = True  # keep another program's prompt and tools where the folder has none
    sources: SourceTexts = field(default_factory=SourceTexts)  # the files that recorded text came from, and a variant
    finds_spans: bool = True  # a mere look at what comes next does not wait for that
    reruns: bool = False  # another program's run stays its own even on a branch that is not a rerun
    chosen_model: str = ""  # by the user, in place of another program's
    settings: Settings = field(default_factory=Settings)
    # The settings with which another program's run keeps its own model. None where the user has chosen a model.
    external_model_settings: Settings | None = None
    can_ask_openai: bool = False  # there is a key or a server for it
    # Today's hash of each file in a result's `ran_files`, by agent name and path.
    file_hashes: Mapping[tuple[str, str], str] = field(default_factory=dict)

    def ran_old_code(self, agent: str, result: Result) -> bool:
        """Whether a script or a module that produced this result has been saved since."""
        return any(self.file_hashes.get((agent, path), then) != then for path, then in result.ran_files.items())

    def with_variant(self, variant: Variant) -> "Policy":
        """Return the policy that runs with these patches over its files. Nothing on disk changes."""
        return replace(self, sources=replace(self.sources, variant=variant))

    def spec(self, session: Session, history: History, name: str, scope: str) -> AgentSpec:
        """Return the agent called `name` as it works in `scope` from now on."""
        is_rerun = self.reruns or any(fork.resend for fork in history.forks)
        program = program_in(session, history, scope) if is_rerun else None
        spec = self.program_spec(session, history, program) if program else self.own_spec(session, history, name, scope)
        splices = self.splices(session, history, None if program else scope)
        return spec if splices == spec.splices else structs.replace(spec, splices=splices)

    def own_spec(self, session: Session, history: History, name: str, scope: str) -> AgentSpec:
        """Return the folder's agent, with what it lacks filled in from a program whose run it continues."""
        main = self.specs[""]
        current = self.specs.get(name) or AgentSpec(name=name, model=main.model, options=main.options)
        if self.sources.variant:
            current = varied_agent(current, self.sources.variant)
        external = history.external.get(scope)
        if external is None and not scope:
            external = session.external
        if external and self.merges_external:
            return merge_specs(external, current, self.external_model_settings, can_ask_openai=self.can_ask_openai)
        return current

    def program_spec(self, session: Session, history: History, recorded: AgentSpec) -> AgentSpec:
        """Return another program's agent with its own model, prompt and tools."""
        main = self.specs[""]
        runs_tools = bool(history.forks) and history.forks[-1].tools == "live"
        spec = as_program(recorded, main, runs_tools=runs_tools)
        if self.chosen_model not in ("", spec.model):
            return structs.replace(
                spec, model=self.chosen_model, options=self.settings.request_options(self.chosen_model)
            )
        if session.has_recorded_requests:
            return spec
        return structs.replace(spec, options=usable_options(spec, self.settings.request_options(spec.model)))

    def splices(self, session: Session, history: History, scope: str | None) -> tuple[Splice, ...]:
        """Return the splices for the steps of `scope` or, with None, for all that a rerun holds or may reuse."""
        spans = session.steps_by_span
        if not any(splice_for(span, self.sources) for span in spans):
            return ()
        if scope is None:
            ids = {step.id for each in (history, *Cassette(session, history).left) for step in each.steps}
        else:
            ids = {step.id for step in history.steps if step.scope == scope}
        return splices_for((span for span, steps in spans.items() if not ids.isdisjoint(steps)), self.sources)

    def holds_old_text(self, session: Session, step_id: int) -> bool:
        """Whether a step has text from a file that has changed."""
        return any(splice_for(span, self.sources) for span in session.spans.get(step_id, ()))

    def cannot_update(self, session: Session, step_id: int) -> bool:
        """Whether a step has text from a file whose change cannot be carried over to it."""
        return bool(self.source_problem(session, step_id))

    def source_problem(self, session: Session, step_id: int) -> str:
        """Return why a file's change cannot be carried over to a step, in a sentence. Empty if every change can."""
        splices = (splice_for(span, self.sources) for span in session.spans.get(step_id, ()))
        return next((splice.problem for splice in splices if splice and splice.problem), "")

    def obstacle(self, session: Session, history: History, spec: AgentSpec, scope: str) -> Stop | None:
        """Return the stop for a request that must not be sent: it would hold old text, or its model is out of reach."""
        if spec.as_sent and not self.chosen_model and unreachable_model(session, spec.model):
            message = unreachable_model(session, spec.model)
            return Stop.from_code("unreachable_model", scope=scope, message=message, failed=True)
        problems = {splice.key: splice.problem for splice in spec.splices if splice.problem}
        if not problems:
            return None
        is_rerun = any(fork.resend for fork in history.forks)
        for source in sources_of_request(session, history.steps, scope):
            # Outside a rerun, what a script printed earlier is simply what happened.
            if source.span.key in problems and (is_rerun or source.span.form != "output"):
                number = source.step.number or 1
                message = f"{problems[source.span.key]} Step {number} holds its old text, so nothing was sent."
                return Stop.from_code("source_changed", scope=scope, message=message, failed=True)
        return None


def program_in(session: Session, history: History, scope: str = "") -> AgentSpec | None:
    """Return the agent in force in `scope` if it is another program's, and not the folder's."""
    if session.external is None:
        return None
    for each in (history, *Cassette(session, history).left):
        if scope in each.setups:
            spec = each.spec(scope)
            return spec if spec.external else None
    return None if scope else session.external
