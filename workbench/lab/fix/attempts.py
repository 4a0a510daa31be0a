"""`Fix`: guess an edit, prove it on samples, and try it on the tests. Only if guessing fails is the cause searched for.

A good proposer is often right at once, and an instruction that is missing has no line to find.
"""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal

from workbench.errors import InputError
from workbench.lab.budget import Budget, CostEstimate
from workbench.lab.conversation import estimate_of_helper
from workbench.lab.fix import wording
from workbench.lab.fix.candidates import CandidateEdit, ProposalReader
from workbench.lab.fix.cause import GUESSES, Cause, pays_for_a_search, search_for_causes
from workbench.lab.fix.checks import CannotTell, PinnedTests
from workbench.lab.fix.copying import CaseDetails
from workbench.lab.fix.editable import EditableText, editable_texts, texts_on_disk
from workbench.lab.fix.goal import FixGoal, part_to_sample
from workbench.lab.fix.material import run_as_material
from workbench.lab.fix.new_test import NewTest, require_testable
from workbench.lab.fix.proposer import Proposer
from workbench.lab.fix.proving import EditProver, FixAttempt
from workbench.lab.fix.sampling import GoalScorer, PartVariant
from workbench.lab.fix.saving import saving
from workbench.lab.helper import HelperModel
from workbench.lab.samples import refuse_unknown_names
from workbench.lab.trials import Experiment
from workbench.lab.unattended import current_policy, request_with
from workbench.loop.runtime import AgentRuntime
from workbench.providers.backend import OFFLINE
from workbench.session.history import History
from workbench.session.spend import Spend
from workbench.session.steps import Step
from workbench.session.tree import Branch, Session
from workbench.sources.variants import FileEdit
from workbench.util.text import counted

FixFinding = Literal["fixed", "unproven", "inconclusive"]

MOST_ATTEMPTS = 10
_FEWEST_ATTEMPTS = 6
_REPEATS_BEFORE_GIVING_UP = 3
_TYPICAL_SAMPLES = 16
_TYPICAL_PROPOSALS = 2


class Fix:
    """The search for an edit that meets `goal`. Findings grow as it runs, so cancelling `run` keeps them.

    Samples are taken in a copy of the session. Nothing is written until `apply`.
    """

    def __init__(
        self, session: Session, branch: Branch, runtime: AgentRuntime, goal: FixGoal, step: Step | None, budget: Budget
    ) -> None:
        self.goal = goal
        self.experiment = Experiment(runtime, budget)
        self._runtime = runtime
        self._session = _scratch_copy(session, branch, runtime)
        self._recorded = self._session.branch
        history = self._recorded.history
        self._policy = runtime.with_sources(current_policy(runtime), self._session, history)
        if goal.query:
            refuse_unknown_names(goal.query, self._policy.specs.values(), self._session, history)
        self._part = part_to_sample(goal, self._session, history, step)
        self.start = self._part.start
        require_testable(goal, self._session, history, self.start, runtime.folder)
        self.model = request_with(runtime, self._session, self.start, ()).model
        self.helper = HelperModel(runtime, self.experiment.ask, self.model)
        if self.model == OFFLINE and history.spec().model != OFFLINE:
            raise InputError(
                "The offline stand-in is no language model, so it cannot prove an edit for a run that one made. "
                "Set a key, or choose a model."
            )

        self._texts = editable_texts(runtime, self._session, history, self._policy)
        if not self._texts:
            raise InputError(
                f"No prompt, skill or tool description of this run comes from a file in {runtime.folder}, "
                "so there is nothing to edit. --agent names the project."
            )
        case = CaseDetails(history, _general_words(self._texts, history, goal))
        self._reader = ProposalReader(self._texts, texts_on_disk(runtime, self._texts), runtime.source_files, case)
        self._run_material = run_as_material(history, self.start.id, self._part.last_turn)
        self._proposer = Proposer(self.experiment, self.helper, self._reader, self._run_material, self._texts, goal)
        # A skill is loaded first or not at all. With a step, the user has named the decision.
        is_one_decision = goal.kind == "want" and goal.is_about_calls and (step is not None or "skill:" in goal.text)
        self.scorer = GoalScorer(
            goal, self._session, history, self._part, self.helper, at_first_new_call=is_one_decision
        )

        self.tests = PinnedTests(self.experiment, self.helper)
        unedited = PartVariant(
            "fix",
            self._policy,
            self._session,
            self._recorded,
            self.start,
            runtime.agent.settings.prices,
            last_turn=self._part.last_turn,
            is_settled=self.scorer.is_settled,
        )
        self._prover = EditProver(self.experiment, unedited, self.scorer)
        self.before = self._prover.before
        self.attempts: list[FixAttempt] = []
        self.causes: list[Cause] | None = None  # None unless they were searched for
        self.new_test: NewTest | None = None
        self.test_file: Path | None = None  # once the edit is applied
        self.activity = "Not started"
        self.obstacle = ""  # why it could not tell, with the way out
        self._on_change: Callable[[], None] = lambda: None

    # The plan

    @property
    def files(self) -> list[str]:
        """Those that it may edit."""
        return list(dict.fromkeys(each.file for each in self._texts))

    @property
    def estimate(self) -> CostEstimate:
        """What it takes if one of the first two edits works."""
        as_user = estimate_of_helper(
            self.helper, self._session, self._recorded.history, self.start, self._part.last_turn
        )
        sample = self.before.variant.estimate + as_user
        if self.goal.kind == "should":
            sample += self.helper.estimate(self._run_material)
        return sample * _TYPICAL_SAMPLES + self._proposer.estimate * _TYPICAL_PROPOSALS + self.tests.estimate

    @property
    def plan(self) -> list[str]:
        """What it is going to do, in sentences. The first has the cost."""
        return wording.plan_of(self)

    # Running

    async def run(self, on_change: Callable[[], None] = lambda: None) -> None:
        """Try edits until one is proven. `on_change` is called after each trial, and as each stage begins."""
        self._on_change = self.tests.on_trial = self._prover.on_trial = on_change
        try:
            self._begin("Sampling the agent as it is")
            await self._prover.see_it_happen()
            while self._goes_on():
                if len(self.attempts) == GUESSES and pays_for_a_search(self.experiment.budget):
                    self._begin("Searching for the cause")
                    self.causes = await search_for_causes(
                        self._session, self.experiment, self.goal, self._part, on_change
                    )
                await self._try(self._next_deletion() or await self._next_proposal())
        except CannotTell as error:
            self.obstacle = str(error)
        except asyncio.CancelledError:
            self.experiment.stopped = "It was cancelled."
            raise
        finally:
            self.activity = ""

    def _goes_on(self) -> bool:
        if self.proven or not self.before.rate.hits or len(self.attempts) >= MOST_ATTEMPTS:
            return False
        return len(self.attempts) < _FEWEST_ATTEMPTS or not self._helper_is_stuck()

    def _helper_is_stuck(self) -> bool:
        """Whether its latest proposals were all the same one, which was dropped."""
        latest = self.attempts[-_REPEATS_BEFORE_GIVING_UP:]
        return all(
            each.status == "dropped" and each.candidate.proposed == latest[0].candidate.proposed for each in latest
        )

    def _begin(self, activity: str) -> None:
        self.activity = activity
        self._on_change()

    def _next_deletion(self) -> CandidateEdit | None:
        """An edit that only deletes a cause. The helper goes first, since a rewording may keep a line's purpose."""
        if len(self.attempts) <= GUESSES:
            return None
        for cause in self.causes or ():
            candidate = self._reader.deletion_of(cause)
            if not candidate.dropped and not self._attempts_like(candidate):
                return candidate
        return None

    async def _next_proposal(self) -> CandidateEdit:
        self._begin(f"Asking for edit {len(self.attempts) + 1}")
        return await self._proposer.propose(self.attempts, self.causes or [])

    async def _try(self, candidate: CandidateEdit) -> None:
        reason = self._reason_to_drop(candidate)
        attempt = FixAttempt(len(self.attempts) + 1, candidate)
        self.attempts.append(attempt)
        if reason:
            attempt.end("dropped", f"Not tried. {reason}")
            return
        self._begin(f"Sampling with edit {attempt.number}")
        await self._prover.prove(attempt)
        if attempt.status == "trying":
            attempt.works_in_samples = True
            attempt.outcome = "It works in samples. Its tests have not finished."
            self._begin(f"Running the tests with edit {attempt.number}")
            await self._try_on_tests(attempt)

    def _attempts_like(self, candidate: CandidateEdit) -> list[FixAttempt]:
        return [each for each in self.attempts if each.candidate.after == candidate.after]

    def _reason_to_drop(self, candidate: CandidateEdit) -> str:
        if not candidate.edits:
            return " ".join(candidate.dropped)
        same = [each for each in self._attempts_like(candidate) if each.side]
        if len(same) > 1 or any(each.status != "unproven" for each in same):  # bad luck earns one more try
            return f"It repeats edit {same[0].number}."
        try:
            request_with(self._runtime, self._session, self.start, tuple(candidate.patches))
        except InputError as error:
            return f"It cannot be put into the recorded request. {error}"
        return ""

    async def _try_on_tests(self, attempt: FixAttempt) -> None:
        assert attempt.side
        patches, good = tuple(attempt.candidate.patches), attempt.side.typical(bad=False)
        assert good
        new_test = NewTest(self.goal, good, self._recorded.history, self.tests)
        if not await self.tests.passing([new_test.test], patches):
            failure = self.tests.failures[new_test.test]
            outcome = f"It works from step {self.start.number}, but its test did not pass: {failure.explanation}"
            attempt.end("unproven" if failure.status == "miss" else "unjudged", outcome)
            return
        broken = await self.tests.broken_by(patches)
        if broken:
            attempt.broken_tests = list(broken)
            reasons = "; ".join(f"{name} ({reason})" for name, reason in broken.items())
            attempt.end("breaks_tests", f"It works, but breaks {counted(len(broken), 'test')}: {reasons}.")
            return
        self.new_test = new_test
        attempt.end("proven", f"It works: the agent went wrong in {attempt.side.rate} samples.")
        await new_test.try_without_the_edit()

    # Findings

    @property
    def proven(self) -> FixAttempt | None:
        return next((attempt for attempt in self.attempts if attempt.status == "proven"), None)

    @property
    def promising(self) -> FixAttempt | None:
        """The attempt that worked in samples, and has not been through the tests."""
        return next((each for each in self.attempts if each.status == "trying" and each.works_in_samples), None)

    @property
    def edits(self) -> list[FileEdit]:
        """Those of the proven attempt. Each `old` is in its file exactly once."""
        return self.proven.candidate.edits if self.proven else []

    @property
    def spend(self) -> Spend:
        return self.experiment.budget.spent

    @property
    def finding(self) -> FixFinding:
        if self.proven:
            return "fixed"
        statuses = {attempt.status for attempt in self.attempts}
        was_stopped = bool(self.obstacle or self.experiment.stopped or self.activity)
        is_out_of_budget = self.obstacle == self.experiment.budget.used_up()
        ran_out = is_out_of_budget and bool(statuses - {"trying"}) and not self.promising
        return "inconclusive" if "unjudged" in statuses or (was_stopped and not ran_out) else "unproven"

    @property
    def verdict(self) -> str:
        """What came of it, in a sentence or two."""
        return wording.verdict_of(self)

    @property
    def notes(self) -> list[str]:
        """What else was seen, or limits the verdict, in a sentence each."""
        return wording.notes_on(self)

    # Applying

    async def apply(self, reload: Callable[[], Awaitable[None]]) -> Path:
        """Write the proven edit, its test, and the locks of the tests that passed with it.

        It raises, and writes nothing, if a file to edit has changed since. `reload` brings the runtime up to date.
        """
        if self.proven is None or self.new_test is None:
            raise InputError("No edit was proven, so there is nothing to apply.")
        if self.test_file:
            raise InputError("This edit has been applied already.")
        await reload()
        still_passed = self.tests.unchanged(self.tests.passed)
        is_as_tried = bool(self.tests.unchanged([self.new_test.test]))
        with saving(self.proven.candidate, self._runtime.folder):
            self.test_file = self.new_test.write()
        await reload()
        self.tests.write_locks([*still_passed, self.new_test.test] if is_as_tried else still_passed)
        return self.test_file


def _general_words(texts: list[EditableText], history: History, goal: FixGoal) -> str:
    """Text that an edit may repeat without copying the case: the instructions, the tools' names, the goal's numbers."""
    tools = [tool.name for tool in history.spec().tools]
    numbers = [word for word in goal.text.split() if word.isdigit()]
    return "\n".join([*(each.text for each in texts), *tools, *numbers])


def _scratch_copy(session: Session, branch: Branch, runtime: AgentRuntime) -> Session:
    finder = runtime.span_finder(session)
    finder.catch_up()
    copy = session.snapshot(branch)
    for step_id, spans in session.spans.items():
        copy.add_spans(step_id, spans)
    runtime.span_finder(copy).index = finder.index  # reading a large project takes a second or two
    return copy
