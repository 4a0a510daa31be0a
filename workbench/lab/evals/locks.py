"""evals/NAME.lock: hashes of the setup and the case at the last passing live run."""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from workbench.agent.files import MCP_FILE, PROMPT_FILE, SETTINGS_FILE, BrokenFile, read_text
from workbench.agent.settings import Settings
from workbench.agent.skills import other_files
from workbench.errors import StorageError
from workbench.lab.evals.case import Case
from workbench.lab.evals.git import SharedFiles, repository_root
from workbench.lab.evals.recording import PinnedRecording
from workbench.loop.runtime import AgentRuntime
from workbench.providers.backend import OFFLINE
from workbench.sources.templates import CannotPatch
from workbench.toolbox.versions import file_hash

LOCK_VERSION = 1
OUTDATED = "outdated"  # in place of the hash of a file that was saved while the test ran
_HOW_TO_RUN_LIVE = (
    "--offline runs nothing, and only checks that no file has changed since a pass. "
    "Run `workbench test` first or, with no key, `workbench test --model offline`"
)
_PASSED_ON_A_MODEL = "it passed on a real model, not on the offline stand-in. Leave out --model offline"
_PRIVATE_FILES = "a private file"  # one hash for all, since a lock goes into git. Other checkouts pass over it
_IS_PASSED_OVER = re.compile(r"^\.|^__pycache__$|\.lock$")  # in a directory's listing
Hashes = dict[str, str]  # by path in the agent folder, and one for "the model"


class LiveHashes(msgspec.Struct, kw_only=True):
    """What the tools really used, which only a live run can find out."""

    modules: Hashes = {}
    data: Hashes = {}  # the files that they read, and the directories that they listed
    ignored: Hashes = {}  # the same, of those that git ignores. A checkout that lacks one passes over it

    def __or__(self, newer: "LiveHashes") -> "LiveHashes":
        return LiveHashes(
            modules=self.modules | newer.modules, data=self.data | newer.data, ignored=self.ignored | newer.ignored
        )


class Lock(LiveHashes, kw_only=True):
    version: int
    hashes: Hashes
    rows: frozenset[str] = frozenset()  # of a file with many tests: a hash of each one that passed


def hash_of(value: Any) -> str:
    """Hash a parsed value, so that comments, line endings and keys added in a later version make no difference."""
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:16]


def setup_hashes(runtime: AgentRuntime) -> Hashes:
    """Hash everything that defines the agent, by file. No tool is imported."""
    parts: dict[str, Any] = {"the model": runtime.model}
    for agent in runtime.agent.walk():
        own: dict[str, Any] = {
            PROMPT_FILE: agent.prompt,
            SETTINGS_FILE: _hashed_settings(agent.settings),
            MCP_FILE: agent.servers,
        }
        own |= agent.tool_files | imported_files(agent.folder, agent.tool_files)
        for skill in agent.skills:
            own[skill.path] = skill.text
            for name in other_files(agent.folder, skill):
                path = Path(skill.path).parent / name
                own[path.as_posix()] = (agent.folder / path).read_bytes().replace(b"\r\n", b"\n")
        parts |= {agent.path_prefix + path: value for path, value in own.items() if value}
    return {path: hash_of(value) for path, value in sorted(parts.items())}


class ProjectFiles:
    """Hashes what an agent's repository holds, by its path from the agent folder. Each is read only once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.shared = SharedFiles(folder)
        self._root = repository_root(folder)
        self._hashes: Hashes = {}

    def hash_of(self, name: str) -> str:
        """Empty if there is no such file in the repository. A lock may name any path."""
        if name not in self._hashes:
            path = Path(os.path.normpath(self.folder / name))
            self._hashes[name] = self._hash(path) if path.is_relative_to(self._root) else ""
        return self._hashes[name]

    def _hash(self, path: Path) -> str:
        """Of a directory, the names that every checkout has count."""
        try:
            names = [each.name for each in path.iterdir() if str(each) in self.shared]
        except (OSError, ValueError):
            return file_hash(path)
        return hash_of(sorted(name for name in names if not _IS_PASSED_OVER.search(name)))


def imported_files(folder: Path, code: dict[str, str]) -> dict[str, str]:
    """Return the text of the folder's own modules that this code imports, directly or through one another."""
    found: dict[str, str] = {}
    unread = list(code.values())
    searched: set[str] = set()  # a package's files import it again and again, and it is walked only once
    while unread:
        names = set(re.findall(r"^[ \t]*(?:from|import)[ \t]+(\w+)", unread.pop(), re.MULTILINE)) - searched
        searched |= names
        for name in sorted(names):
            for file in [*folder.glob(f"{name}.py"), *folder.glob(f"{name}/**/*.py")]:
                path = file.relative_to(folder).as_posix()
                if file.stem.isidentifier() and path not in found and path not in code:
                    found[path] = read_text(folder, path)
                    unread.append(found[path])
    return found


def _hashed_settings(settings: Settings) -> dict[str, Any]:
    changed = _without_defaults(settings)
    if settings.concurrency == 4:  # stored locks leave this value out
        del changed["concurrency"]
    return changed


def _without_defaults(settings: msgspec.Struct) -> dict[str, Any]:
    """Return the settings that differ from their defaults, in nested tables too."""
    defaults = type(settings)()
    changed = {}
    for name, value in msgspec.structs.asdict(settings).items():
        if value != getattr(defaults, name):
            changed[name] = _without_defaults(value) if isinstance(value, msgspec.Struct) else value
    return changed


def with_case(setup: Hashes, path: str, case: Case) -> Hashes:
    """Add a test's own hash to those of the agent."""
    return setup | {path: hash_of(case)}


def recording_hashes(recording: PinnedRecording, folder: Path) -> Hashes:
    """Hash what defines another program's test: its model, its recording and each source. Of code, only constants."""
    sources: defaultdict[str, set[str]] = defaultdict(set)
    private = recording.private_sources
    for span in recording.spans:
        name = _PRIVATE_FILES if span.file in private else span.file.replace(f"{Path.home()}/", "~/", 1)
        with suppress(CannotPatch, ValueError, IndexError):  # its file then counts as removed, or as changed
            text = recording.texts.source_for(span).strip()
            sources[name].add(text)
    hashes = {file: hash_of(sorted(texts)) for file, texts in sorted(sources.items())}
    hashes |= dict.fromkeys(recording.unsent_files, "not in the recording")
    return {"the model": hash_of(recording.model), recording.path: file_hash(folder / recording.path)} | hashes


def _lock_path(case_path: str) -> str:
    return Path(case_path).with_suffix(".lock").as_posix()


def with_private_hash(files: ProjectFiles, case_path: str, hashes: Hashes) -> Hashes:
    """Keep the hash of another person's private files while their pass holds, so that a pass here changes no lock."""
    if staleness(files, case_path, hashes):
        return hashes
    return read_lock(files.folder, case_path).hashes


def write_lock(folder: Path, case_path: str, hashes: Hashes, used: LiveHashes, rows: Collection[str] = ()) -> None:
    lock: dict[str, Any] = {"version": LOCK_VERSION, "hashes": hashes}
    covered = set(hashes)
    for kind, found in (("modules", used.modules), ("data", used.data), ("ignored", used.ignored)):
        if others := {path: found[path] for path in sorted(found.keys() - covered)}:
            lock[kind] = others
        covered.update(found)
    if rows:
        lock["rows"] = sorted(rows)
    path = folder / _lock_path(case_path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(lock, indent=1) + "\n", encoding="utf-8")
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from error


def read_lock(folder: Path, case_path: str) -> Lock:
    """Raises `BrokenFile` or ValueError, but not for a lock that `staleness` has passed."""
    return msgspec.json.decode(read_text(folder, _lock_path(case_path)), type=Lock)


def revoke_lock(files: ProjectFiles, case_path: str, hashes: Hashes) -> None:
    """After a live failure, delete the lock if it says that these same files pass. A lock for other files stays."""
    if not staleness(files, case_path, hashes):
        (files.folder / _lock_path(case_path)).unlink(missing_ok=True)


def passed_on_a_model(files: ProjectFiles, case_path: str, hashes: Hashes) -> bool:
    """Whether `hashes` are for the stand-in, and the lock says that the same files passed on a real model."""
    return hashes["the model"] == hash_of(OFFLINE) and staleness(files, case_path, hashes) == [_PASSED_ON_A_MODEL]


def _model_change(then: str, now: str) -> str:
    """Explain two hashes of a model. A pass on the stand-in says nothing about a real model, nor the reverse."""
    if then == hash_of(OFFLINE):
        return (
            "it passed only on the offline stand-in. To check that, run `workbench test --offline --model offline`. "
            "For a pass on your model, run `workbench test` with a key"
        )
    if now == hash_of(OFFLINE):
        return _PASSED_ON_A_MODEL
    return "the model changed"


def staleness(files: ProjectFiles, case_path: str, hashes: Hashes) -> list[str]:
    """Return the reasons why a test's lock does not cover the current files. There are none if it does."""
    folder = files.folder
    path = _lock_path(case_path)
    if not (folder / path).exists():
        return [f"there is no {path}: it has not passed a live run yet. {_HOW_TO_RUN_LIVE}"]
    try:
        lock = read_lock(folder, case_path)
    except (BrokenFile, ValueError, RecursionError) as error:
        return [f"{path} cannot be read: {error}"]
    if lock.version > LOCK_VERSION:
        return [f"{path} was written by a newer workbench"]
    reasons = []
    for name in sorted(lock.hashes.keys() - {_PRIVATE_FILES} | hashes.keys()):
        if name == _PRIVATE_FILES and name not in lock.hashes:
            reasons.append("it last passed in another checkout, without your private files")
        elif name not in lock.hashes:
            reasons.append(f"{name} was added")
        elif name not in hashes:
            reasons.append(f"{name} was removed")
        elif hashes[name] != lock.hashes[name]:
            reasons.append(_model_change(lock.hashes[name], hashes[name]) if name == "the model" else f"{name} changed")
    for name, then in (lock.modules | lock.data | lock.ignored).items():
        now = files.hash_of(name)
        if now != then and (now or name not in lock.ignored):
            reasons.append(f"{name} changed")
    return reasons
