"""The test that keeps a fix: a good sample, pinned with the goal as all that it expects."""

import re
from itertools import count
from pathlib import Path

from msgspec import structs

from workbench.errors import InputError
from workbench.lab.evals.case import EVALS, Case, Expect
from workbench.lab.evals.catalog import EvalFile, NamedCase
from workbench.lab.evals.masking import CaseMasker
from workbench.lab.evals.pinning import case_of, require_pinnable, write_test
from workbench.lab.evals.private_files import require_known_privacy
from workbench.lab.evals.program_pinning import program_test
from workbench.lab.evals.recording import RECORDING_SUFFIX, NewRecording, PinnedRecording
from workbench.lab.fix.checks import PinnedTests
from workbench.lab.fix.goal import FixGoal
from workbench.lab.scorers import cut_call, is_cut
from workbench.lab.variants import TrialRun
from workbench.loop.policy import program_in
from workbench.session.history import History
from workbench.session.steps import Reply
from workbench.session.tree import Session

_WORDS_IN_NAME = 8
_RUNS_WITHOUT_THE_EDIT = 5


def require_testable(goal: FixGoal, session: Session, bad: History, start: Reply, folder: Path) -> None:
    """Refuse, before anything is paid for, a goal whose test could not be written, or could never pass."""
    require_pinnable(bad)
    require_known_privacy(folder)
    is_whole_run = not program_in(session, bad)  # only another program's test can start partway
    forbids_steps = goal.kind == "never" and all(clause.wanted for clause in goal.clauses)
    if is_whole_run and forbids_steps and goal.matches(session, History(session.path(start.parent))):
        raise InputError(
            f"{goal.text} also matches before step {start.number}, and its test would forbid that too. "
            "Narrow the query, as with input.NAME:VALUE, or begin at the first match."
        )


class NewTest:
    """It is tried with the edit and without, before anything is written. `bad` is the run that was to be fixed."""

    def __init__(self, goal: FixGoal, good: TrialRun, bad: History, tests: PinnedTests) -> None:
        runtime = tests.runtime
        self._goal = goal
        self._tests = tests
        self._recording: NewRecording | None = None
        self.fails_without_the_edit: bool | None = None  # None until that is known
        history = good.branch.history
        text = CaseMasker(history, runtime.agent).text(goal.text)
        self._stem = _stem_of(goal.kind, text)
        expect = _expectation(goal, text, good)
        if program_in(good.session, history):
            case, self._recording = program_test(good.session, good.branch, runtime.agent, good.branch.steps[0])
        else:
            bad_case, good_case = (case_of(each, runtime.agent, good.session.spans) for each in (bad, history))
            case = _with_answers_of(bad_case, good_case, good)
        self.test = self._named(structs.replace(case, expect=expect))
        if self._recording:
            recording = PinnedRecording(runtime, self.test.file.path, self.test.case, self._recording)
            tests.version.recordings[self.test] = recording

    def _named(self, case: Case) -> NamedCase:
        """The case under a name that no file in evals/ has."""
        taken = {path.name.lower().partition(".")[0] for path in self._tests.runtime.folder.glob(f"{EVALS}/*")}
        names = (f"{self._stem}-{number}" if number > 1 else self._stem for number in count(1))
        name = next(name for name in names if name not in taken)
        if self._recording:
            case = structs.replace(case, recording=name + RECORDING_SUFFIX)
        file = EvalFile(name, f"{EVALS}/{name}.toml", case)
        file.tests.append(NamedCase(name, file, case))
        return file.tests[0]

    async def try_without_the_edit(self) -> None:
        for _ in range(_RUNS_WITHOUT_THE_EDIT):
            (score,) = await self._tests.run_once([self.test], ())
            if score.status == "miss":
                self.fails_without_the_edit = True
                return
        self.fails_without_the_edit = False

    @property
    def summary(self) -> str:
        return f"{self._outcome} {self._recording.note if self._recording else ''}".strip()

    @property
    def _outcome(self) -> str:
        passes = f"The new test, {self.test.file.path}, passed with the edit"
        if self.fails_without_the_edit is None:
            return f"{passes}. It was not run without."
        if self.fails_without_the_edit:
            return f"{passes} and failed without it."
        return f"{passes}, but did not fail in {_RUNS_WITHOUT_THE_EDIT} runs without it. Run it with --samples."

    def write(self) -> Path:
        """Write it, under another name if its own has been taken meanwhile, and return its file."""
        tried, recordings = self.test, self._tests.version.recordings
        test = self.test = self._named(tried.case)
        if tried in recordings:
            recordings[test] = recordings[tried]
        return write_test(test.case, self._tests.runtime.folder, test.name, replace=False, recording=self._recording)


def _stem_of(kind: str, text: str) -> str:
    words = re.findall(r"\w{1,30}", re.sub(r"\b(tool|said|input\.\w+):|^it should ", "", text.lower()))
    return "-".join([kind, *words[:_WORDS_IN_NAME]])[:80]


def _expectation(goal: FixGoal, text: str, good: TrialRun) -> Expect:
    """With `one_decision`, a run that makes some new write in place of what is expected has failed, and is not open."""
    if goal.kind == "never":
        return Expect(never=(text,), one_decision=is_cut(good))
    if goal.kind == "want":
        return Expect(calls=(text,), one_decision=True)
    return Expect(judge=(text,), one_decision=True)


def _with_answers_of(bad: Case, good: Case, run: TrialRun) -> Case:
    """Add the answers that only the bad run needed, so that an undone edit gets as far as going wrong.

    Not those of the tool at which the good run was cut: the test would take that cut for a call that came too early.
    """
    cut = cut_call(run)
    known = [(each.tool, each.arguments) for each in good.recorded]
    others = [each for each in bad.recorded if (each.tool, each.arguments) not in known]
    added = tuple(each for each in others if cut is None or each.tool != cut.call.name)
    return structs.replace(good, recorded=good.recorded + added)
