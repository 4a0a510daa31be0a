"""The kinds of variant that the trial engine performs: one model call, or a run from a step of a recording."""

from dataclasses import dataclass, field
from itertools import count

from workbench.lab.budget import CostEstimate
from workbench.lab.conversation import ConversationRunner, UserSource
from workbench.lab.rerun import fork_to_rerun
from workbench.lab.trials import Experiment
from workbench.loop.policy import Policy
from workbench.session.request import Request, RequestBuilder
from workbench.session.steps import Reply, Step, Stop
from workbench.session.tree import Branch, Session


@dataclass(eq=False)
class RequestVariant:
    """One model call. No tool runs, and no session changes."""

    label: str
    request: Request

    @property
    def estimate(self) -> CostEstimate:
        return CostEstimate.of(self.request.model, self.request.tokens, calls=1)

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
    user: UserSource = "model"
    estimate: CostEstimate = field(init=False)

    def __post_init__(self) -> None:
        history = self.recorded.history
        self.model = self.policy.spec(self.session, history, "", "").model
        self._requests = RequestBuilder(self.session)  # shared, so that the common history is encoded once
        self._numbers = count(1)
        replies = [step for step in history.steps if isinstance(step, Reply) and step.id >= self.start.id]
        tokens = RequestBuilder(self.session).build(history.steps).tokens
        self.estimate = CostEstimate.of(self.model, tokens, calls=max(1, len(replies)))

    async def perform(self, experiment: Experiment) -> TrialRun:
        label = f"{self.label} sample {next(self._numbers)}"
        branch = fork_to_rerun(self.session, self.recorded, self.start, label=label, sample=True)
        runner = ConversationRunner(
            self.session, experiment.runtime, branch, policy=self.policy, requests=self._requests
        )
        runner.ask = experiment.ask
        runner.user = self.user
        return TrialRun(self.session, branch, await runner.run())
