"""What a suite leaves under .workbench: its runs, for the table of runs, and the names of the tests that failed."""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec

from workbench.analysis.runs import VERDICT_FIELD
from workbench.errors import StorageError
from workbench.importers.meta import plain_fields
from workbench.lab.evals.catalog import NamedCase
from workbench.lab.evals.verdicts import Verdict
from workbench.lab.scores import Score
from workbench.lab.variants import TrialRun
from workbench.session.steps import Setup
from workbench.session.store import new_session_path, sessions_folder
from workbench.session.tree import Session
from workbench.session.values import storable

SUITES_KEPT = 20
_LAST_SAVE = ".last-save"  # an empty file. What is newer than it was changed by the user
_OUTCOMES = {"hit": "passed", "miss": "failed", "unjudged": "inconclusive"}


class SavedRuns:
    """One folder with every run of a suite. A run that did not pass is among the sessions, and is linked from here."""

    def __init__(self, agent_folder: Path) -> None:
        self.folder: Path | None = None  # it is made for the first run
        self._agent_folder = agent_folder
        self._numbers = count(1)

    def next_number(self) -> int:
        """Number a run as it starts, so that the table lists the runs in the order of their tests."""
        return next(self._numbers)

    def save(self, number: int, run: TrialRun, test: NamedCase, version: str, score: Score) -> str:
        """Save a run with its test's name, its row and its outcome, and return its file."""
        steps = dict(run.session.steps)
        setup = next((step for step in run.branch.history.steps if isinstance(step, Setup)), None)
        if setup:
            own = {"test": test.name, "version": version, VERDICT_FIELD: _OUTCOMES[score.status]}
            of_row = {name: value for name, value in test.row.items() if name not in own}
            steps[setup.id] = storable(msgspec.structs.replace(setup, meta=plain_fields(own | of_row)))
        session = Session.of(steps.values(), run.session.spans, run.session.head)
        try:
            listed = self._path_of(number)
            if score.status == "hit":
                path = listed
            else:
                path = new_session_path(self._agent_folder)
                listed.symlink_to(Path("../..", path.parent.name, path.name))
        except OSError as error:
            raise StorageError(f"Cannot save a run in {error.filename}: {error.strerror}.") from error
        session.save_to(path)
        session.flush()
        session.close()
        with suppress(OSError):  # the folder is then only kept for longer
            listed.with_name(_LAST_SAVE).touch()
        return str(path)

    def _path_of(self, number: int) -> Path:
        if self.folder is None:
            stamp = new_session_path(self._agent_folder).stem
            self.folder = sessions_folder(self._agent_folder).with_name("results") / stamp
            self.folder.mkdir(mode=0o700, parents=True)
            _delete_old_results(self.folder.parent)
        return self.folder / f"{number:05}.jsonl"


def _delete_old_results(results: Path) -> None:
    """Make room for one more suite. A folder in which the user has changed or added a file is kept."""
    with suppress(OSError):  # another suite may be deleting them too
        saves = [(mark.stat().st_mtime_ns, mark.parent) for mark in results.glob(f"*/{_LAST_SAVE}")]
        for last_save, folder in sorted(saves, reverse=True)[SUITES_KEPT - 1 :]:
            if not folder.is_symlink() and all(path.lstat().st_mtime_ns <= last_save for path in folder.iterdir()):
                shutil.rmtree(folder)


def _failures_file(agent_folder: Path) -> Path:
    return sessions_folder(agent_folder).with_name("last-failed.json")


def last_failures(agent_folder: Path) -> set[str]:
    """The tests that did not pass when they were last run."""
    try:
        return msgspec.json.decode(_failures_file(agent_folder).read_bytes(), type=set[str])
    except (OSError, ValueError):
        return set()


def remember_failures(agent_folder: Path, verdicts: Iterable[Verdict]) -> None:
    """Update the list. A test that was not run keeps its place, and one that any version failed is on it."""
    run, failed = set(), set()
    for verdict in verdicts:
        run.add(verdict.name)
        if verdict.status != "passed":
            failed.add(verdict.name)
    names = (last_failures(agent_folder) - run) | failed
    with suppress(OSError):  # the folder is missing only if no run was saved
        _failures_file(agent_folder).write_text(json.dumps(sorted(names)), encoding="utf-8")
