"""The lock of a file of tests. Where the file has rows, its one lock lists those that passed."""

from collections.abc import Mapping
from pathlib import Path

from workbench.agent.files import read_text
from workbench.lab.evals.case import EVALS, check_location
from workbench.lab.evals.catalog import EvalFile, NamedCase
from workbench.lab.evals.locks import (
    Hashes,
    LiveHashes,
    ProjectFiles,
    hash_of,
    passed_on_a_model,
    read_lock,
    recording_hashes,
    revoke_lock,
    staleness,
    with_case,
    with_private_hash,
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

    def staleness(self, files: ProjectFiles) -> dict[NamedCase, list[str]]:
        """For each test, why the lock does not cover it. There is no reason if it does."""
        reasons = staleness(files, self._path, self._hashes)
        found = dict.fromkeys(self._file.tests, reasons)
        if self._row_hashes and not reasons:
            passed = read_lock(self._folder, self._path).rows
            for test, row_hash in self._row_hashes.items():
                if row_hash not in passed:
                    found[test] = [f"its row of {self._file.rows_path} changed, or has not passed a live run"]
        return found

    def update(self, passed: Mapping[NamedCase, bool], used: LiveHashes, files: ProjectFiles) -> None:
        """Note which tests passed a live run and which did not. Rows that were not run stay as they were."""
        if passed_on_a_model(files, self._path, self._hashes):  # that was paid for, and says more
            return
        not_run = len(passed) < len(self._file.tests)
        kept = (
            [test for test, why in self.staleness(files).items() if not why and test not in passed] if not_run else []
        )
        still_passing = kept + [test for test, has_passed in passed.items() if has_passed]
        if not still_passing:
            revoke_lock(files, self._path, self._hashes)
        elif passed:
            rows = {self._row_hashes[test] for test in still_passing if self._row_hashes}
            if self._recording:
                used = LiveHashes(modules=self._recording.files_loaded)
            elif kept:
                used = read_lock(self._folder, self._path) | used
            hashes = with_private_hash(files, self._path, self._hashes) if self._recording else self._hashes
            write_lock(self._folder, self._path, hashes, used, rows)
