"""The lock of a file of tests. Where the file has rows, its one lock lists those that passed."""

from collections.abc import Mapping
from pathlib import Path

from workbench.agent.files import read_text
from workbench.lab.evals.case import EVALS, check_location
from workbench.lab.evals.catalog import EvalFile, NamedCase
from workbench.lab.evals.locks import (
    Hashes,
    hash_of,
    locked_rows,
    recording_hashes,
    revoke_lock,
    staleness,
    with_case,
    write_lock,
)
from workbench.lab.evals.recording import PinnedRecording
from workbench.toolbox.versions import file_hash


class FileLock:
    """Hashes a file's tests, checks and inputs as they are when it is made, which is before they run."""

    def __init__(self, folder: Path, file: EvalFile, setup: Hashes, recording: PinnedRecording | None) -> None:
        if recording:  # another program's test does not depend on the folder's agent
            setup = recording_hashes(recording, folder)
        self._recording = recording
        self._folder = folder
        self._file = file
        # A JSON file's lock is never in a skill's folder, where it would be one of the files that it hashes.
        self._path = file.path if file.template else f"{EVALS}/{file.name}.json.lock"
        self._hashes = with_case(setup, file.path, file.template) if file.template else dict(setup)
        for check in {test.case.expect.check for test in file.tests if test.case.expect.check}:
            path, _ = check_location(check)
            self._hashes[path] = hash_of(read_text(folder, path))
        self._row_hashes = {test: self._hash_of_row(test) for test in file.tests if file.rows_path}

    def _hash_of_row(self, test: NamedCase) -> str:
        inputs = [file_hash(self._folder / path) for path in test.input_files]
        return hash_of([test.case, test.row, test.background, inputs])

    def staleness(self) -> dict[NamedCase, list[str]]:
        """For each test, why the lock does not cover it. There is no reason if it does."""
        reasons = staleness(self._folder, self._path, self._hashes)
        found = dict.fromkeys(self._file.tests, reasons)
        if self._row_hashes and not reasons:
            passed = locked_rows(self._folder, self._path)
            for test, row_hash in self._row_hashes.items():
                if row_hash not in passed:
                    found[test] = [f"its row of {self._file.rows_path} changed, or has not passed a live run"]
        return found

    def update(self, passed: Mapping[NamedCase, bool], modules: Hashes) -> None:
        """Note which tests passed a live run and which did not. Rows that were not run stay as they were."""
        still_passing = [test for test, reasons in self.staleness().items() if passed.get(test, not reasons)]
        if not still_passing:
            revoke_lock(self._folder, self._path, self._hashes)
        elif passed:
            rows = {self._row_hashes[test] for test in still_passing if self._row_hashes}
            loaded = self._recording.files_loaded if self._recording else modules
            write_lock(self._folder, self._path, self._hashes, loaded, rows)
