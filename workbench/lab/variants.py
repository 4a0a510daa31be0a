"""The kinds of variant that the trial engine performs: one model call, or a run from a step of a recording."""

from dataclasses import dataclass, field
from itertools import count

from workbench.lab.budget import CostEstimate, Prices
from workbench.lab.conversation import ConversationRunner, UserSource
from workbench.lab.rerun import fork_to_rerun
from workbench.lab.trials import Experiment
from workbench.loop.actions import Wait
from workbench.loop.policy import Policy
from workbench.session.request import Request, RequestBuilder
from workbench.session.steps import Reply, Step, Stop
from workbench.session.tree import Branch, Session

AT_THE_DECISION = "one_decision"  # the code of the stop that ends a run of one decision


@dataclass(eq=False)
class RequestVariant:
    """One model call. No tool runs, and no session changes."""

    label: str
    request: Request
    prices: Prices

    @property
    def estimate(self) -> CostEstimate:
        return CostEstimate.of_request(self.request, self.prices)

    async def perform(self, experiment: Experiment) -> Reply:
        return await experiment.ask(self.request)


@dataclass(frozen=True)
class TrialRun:
    """A run that a trial made. Its own steps are those of `branch.steps`."""

    session: Session
    branch: Branch
    stop: Stop | None  # what ended it before the agent's last answer

    @property
    def first_id(self) -> int:
        return self.branch.steps[0].id


@dataclass(eq=False)
class RunVariant:
    """A rerun of `recorded` from `start`, with the agent in `policy`. Each trial is a new branch of the session."""

    label: str
    policy: Policy
    session: Session
    recorded: Branch
    start: Step
    prices: Prices
    user: UserSource = "model"
    one_decision: bool = False  # the run ends at its first reply, whose calls do not run
    estimate: CostEstimate = field(init=False)

    def __post_init__(self) -> None:
        history = self.recorded.history
        spec = self.policy.spec(self.session, history, "", "")
        self.model = spec.model
        self._requests = RequestBuilder(self.session)  # shared, so that the common history is encoded once
        self._numbers = count(1)
        replies = self.replies_redone()
        request = self._requests.build(history.steps, spec)
        call = CostEstimate.of_request(request, self.prices, like=replies)
        self.estimate = call if self.one_decision else call * max(1, len(replies))

    def replies_redone(self) -> list[Reply]:
        """The recorded replies that a trial asks for again."""
        return [step for step in self.recorded.history.steps if isinstance(step, Reply) and step.id >= self.start.id]

    async def perform(self, experiment: Experiment) -> TrialRun:
        label = f"{self.label} sample {next(self._numbers)}"
        branch = fork_to_rerun(self.session, self.recorded, self.start, label=label, sample=True)
        runner = ConversationRunner(
            self.session, experiment.runtime, branch, policy=self.policy, requests=self._requests
        )
        runner.ask = experiment.ask
        runner.user = self.user
        return TrialRun(self.session, branch, await self.drive(runner))

    async def drive(self, runner: ConversationRunner) -> Stop | None:
        """Run one trial as far as it is to go."""
        return await (_run_to_first_reply(runner) if self.one_decision else runner.run())


async def _run_to_first_reply(runner: ConversationRunner) -> Stop | None:
    """Returns a stop, which is not saved, where the run would have gone on."""
    while not isinstance(runner.peek(), Wait):
        if any(isinstance(step, Reply) for step in runner.branch.steps):
            return Stop(reason="other", detail=AT_THE_DECISION, message="It was sampled for one decision.")
        if stop := await runner.run("action"):
            return stop
    return None
