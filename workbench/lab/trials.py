"""The trial engine under every experiment: it performs variants, has a scorer judge each, and keeps to a budget."""

import asyncio
import inspect
import random
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from workbench.lab.budget import Budget, BudgetUsedUp, CostEstimate
from workbench.lab.scores import Score
from workbench.loop.runtime import AgentRuntime
from workbench.providers.backend import ModelError, OnDelta
from workbench.providers.limiter import LONGEST_WAIT_SECONDS
from workbench.session.cache_marks import shared_prefixes
from workbench.session.request import Request
from workbench.session.steps import Reply

OUTAGE_WAITS_SECONDS = (1, 2, 4, 8, 15)  # between attempts at a call, once the client's own retries are used up

E = TypeVar("E")  # the evidence that a trial leaves for its scorer: a reply, or a run
E_co = TypeVar("E_co", covariant=True)


class TrialVariant(Protocol[E_co]):
    """One version of a request or of an agent. Each time that it is performed is a trial."""

    @property
    def estimate(self) -> CostEstimate:
        """What one trial is expected to take."""

    async def perform(self, experiment: "Experiment") -> E_co:
        """Do one trial, asking every model through `experiment.ask`."""


@dataclass(frozen=True)
class TrialResult(Generic[E]):
    variant: TrialVariant[E]
    evidence: E | None  # None if the API failed before there was any
    score: Score


class _Stopped(Exception):
    """Ends a trial that may make no further call."""


class Experiment:
    """The model calls of one experiment. Call `run` once for each round; the budget holds for all of them."""

    def __init__(self, runtime: AgentRuntime, budget: Budget | None = None) -> None:
        self.runtime = runtime
        self.budget = budget or Budget()
        self.stopped = ""  # why it ended early: the budget, an outage or the user. From then on nothing is sent
        self.on_wait: Callable[[str], None] = lambda _: None  # told why calls wait for the API, then "" once it answers
        self._is_waiting = False
        self._answer_began: dict[int, asyncio.Event] = {}  # by the hash of a request's prefix

    async def run(
        self,
        variants: Iterable[TrialVariant[E]],
        scorer: Callable[[E], Score | Awaitable[Score]],
        on_trial: Callable[[TrialResult[E]], None] = lambda _: None,
    ) -> list[TrialResult[E]]:
        """Do one trial for each entry of `variants`, many at once, and return the results in that order.

        Trials that the experiment's end cut off are left out, and `stopped` says why. `on_trial` gets each result
        as it comes, so whoever cancels this keeps those.
        """
        results: dict[int, TrialResult[E]] = {}
        running: dict[asyncio.Task[None], CostEstimate] = {}

        async def trial(position: int, variant: TrialVariant[E]) -> None:
            if result := await self._trial(variant, scorer):
                results[position] = result
                on_trial(result)

        async def wait_for_one() -> None:
            done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                del running[task]
                task.result()

        try:
            for position, variant in enumerate(variants):
                while running and not self._has_room([*running.values(), variant.estimate]):
                    await wait_for_one()
                self.stopped = self.stopped or self.budget.used_up() or ""
                if self.stopped:
                    break
                running[asyncio.create_task(trial(position, variant))] = variant.estimate
            while running:
                await wait_for_one()
        except asyncio.CancelledError:
            self.stopped = "It was cancelled."
            raise
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
        return [results[position] for position in sorted(results)]

    def _has_room(self, trials: list[CostEstimate]) -> bool:
        """Whether these trials may all be under way. A budget is better spent on whole trials than on many halves."""
        within_limit = len(trials) <= self.runtime.model_client.limiter.limit
        return within_limit and self.budget.covers(trials)

    async def _trial(
        self, variant: TrialVariant[E], scorer: Callable[[E], Score | Awaitable[Score]]
    ) -> TrialResult[E] | None:
        evidence = None
        try:
            evidence = await variant.perform(self)
            score = scorer(evidence)
            return TrialResult(variant, evidence, await score if inspect.isawaitable(score) else score)
        except ModelError as error:
            return TrialResult(variant, evidence, Score.api_error(str(error)))
        except _Stopped:
            return None

    async def ask(
        self, request: Request, on_delta: OnDelta | None = None, on_retry: Callable[[str], None] | None = None
    ) -> Reply:
        """Make one model call for a trial or its scorer. Raises ModelError if it fails for good.

        The first request with some prefix goes alone until its answer begins, since only then can others read
        that prefix from the prompt cache.
        """
        led: list[asyncio.Event] = []

        def release_followers() -> None:
            for began in led:
                began.set()

        def on_first_words(kind: str, text: str) -> None:
            release_followers()
            if on_delta:
                on_delta(kind, text)

        try:
            for prefix in shared_prefixes(request):
                if prefix in self._answer_began:
                    await self._answer_began[prefix].wait()
                else:
                    self._answer_began[prefix] = asyncio.Event()
                    led.append(self._answer_began[prefix])
            return await self._ask_through_outage(request, on_first_words)
        finally:
            release_followers()

    async def _ask_through_outage(self, request: Request, on_delta: OnDelta) -> Reply:
        waits = list(OUTAGE_WAITS_SECONDS)
        answered_before = self.budget.spent.model_calls
        while True:
            try:
                return await self._ask_within_budget(request, on_delta)
            except ModelError as error:
                if error.retry_after and error.retry_after > LONGEST_WAIT_SECONDS:
                    self.stopped = f"{error} Run it again after that."
                    raise
                if not error.transient:
                    raise
                if not waits:
                    if self.budget.spent.model_calls == answered_before:  # so it is not just this request
                        self.stopped = f"The API keeps failing. {error}"
                    raise
                self._tell_of_wait(f"{error} Waiting to try again.")
            await asyncio.sleep(waits.pop(0) * random.uniform(0.75, 1))

    async def _ask_within_budget(self, request: Request, on_delta: OnDelta) -> Reply:
        try:
            async with self.budget.reserved(request, self.runtime.agent.settings.prices):
                if self.stopped:
                    raise _Stopped
                reply = await self.runtime.model_client.ask(request, on_delta, self._tell_of_wait)
                self.budget.count(reply)
        except BudgetUsedUp:
            self.stopped = self.stopped or self.budget.used_up() or ""
            raise _Stopped from None
        if self._is_waiting and not self.runtime.model_client.limiter.held_seconds:
            self._tell_of_wait("")
        return reply

    def _tell_of_wait(self, reason: str) -> None:
        self._is_waiting = bool(reason)
        self.on_wait(reason)
