"""The project's files that a test's tools really used, which only a live run can find out."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from workbench.agent.files import BrokenFile, read_text
from workbench.agent.folder import Agent
from workbench.lab.evals.catalog import EvalFile
from workbench.lab.evals.locks import OUTDATED, Hashes, LiveHashes, ProjectFiles, imported_files
from workbench.loop.runtime import AgentRuntime
from workbench.session.history import History
from workbench.toolbox.versions import is_inside_folder
from workbench.util.json_fields import as_dict

# Our own records, secrets, and caches.
_NEVER_LOCKED = re.compile(r"(^|/)(\.workbench|\.git|__pycache__|\.env(\.[^/]*)?|[^/]*\.env)(/|$)|(^|/)evals/.*\.lock$")
_QUOTED_FILE = re.compile(r"""["']([\w./ -]{1,200}\.\w{1,10})["']""")


class UsedFiles:
    """Gathers the files of each run, and hashes them once the runs are over."""

    def __init__(self, runtime: AgentRuntime) -> None:
        self._runtime = runtime
        self._began = time.time_ns()
        self._read: defaultdict[EvalFile, set[str]] = defaultdict(set)  # by absolute path, like the next
        self._written: set[str] = set()  # these are the tools' state, and no input

    def note(self, file: EvalFile, opened: Mapping[str, bool], history: History) -> None:
        """Add one run: what its Python tools opened, and the files that it named to a server, which is not watched."""
        self._read[file].update(opened)
        self._written.update(path for path, is_written in opened.items() if is_written)
        for invocation in history.invocations:
            if invocation.tool and invocation.tool.kind == "mcp":
                names = [value for value in as_dict(invocation.call.input).values() if isinstance(value, str)]
                self._read[file].update(_existing(self._runtime.agent_named(invocation.spec.name).folder, names))

    def hashes(self, files: Iterable[EvalFile], project: ProjectFiles) -> dict[EvalFile, LiveHashes]:
        """For each file of tests, what its runs used, and what every run does: the tools' imports and the servers."""
        runtime = self._runtime
        since = {path: self._began for agent in runtime.agent.walk() for path in _server_files(agent)}
        written = set(self._written)
        for toolbox in runtime.toolboxes.values():
            imported = toolbox.import_files
            since |= dict.fromkeys(imported.opened, imported.began)
            written.update(path for path, is_written in imported.opened.items() if is_written)

        modules = _module_hashes(runtime, project)
        found = {}
        for file in files:
            used = dict.fromkeys(self._read[file], self._began) | since
            found[file] = LiveHashes(modules=modules)
            for path in used.keys() - written:
                _add(found[file], project, path, read_after=used[path])
        return found


def _module_hashes(runtime: AgentRuntime, project: ProjectFiles) -> Hashes:
    """Hash the repository's modules that the tools have imported. One that was saved since matches no file."""
    hashes = {}
    for name, toolbox in runtime.toolboxes.items():
        saved_since = toolbox.changed_modules()
        for module in toolbox.modules:
            path = os.path.normpath(runtime.agent_named(name).path_prefix + module)
            if is_inside_folder(path) or project.hash_of(path):
                hashes[path] = OUTDATED if module in saved_since else project.hash_of(path)
    return hashes


def _add(hashes: LiveHashes, project: ProjectFiles, file: str, read_after: int) -> None:
    """Add a file or a directory. If it has changed since `read_after`, the run may have seen another version."""
    path, name = Path(file), os.path.relpath(file, project.folder)
    if _NEVER_LOCKED.search(name) or not project.hash_of(name):
        return
    if name not in project.shared:
        hashes.ignored[name] = project.hash_of(name)
    elif path.is_file() and path.stat().st_ctime_ns > read_after:
        hashes.data[name] = OUTDATED
    else:
        hashes.data[name] = project.hash_of(name)


def _server_files(agent: Agent) -> Iterator[str]:
    """The code that the servers' commands name, the folder's modules that it imports, and the files that it quotes."""
    words = [word for server in agent.servers.values() for word in (server.command, *server.args)]
    code = {"": "\n".join(f"import {word}" for word in words if re.fullmatch(r"\w[\w.]*", word))}
    for file in _existing(agent.folder, words):
        yield file
        with suppress(BrokenFile):
            code[file] = read_text(agent.folder, file)
    code |= imported_files(agent.folder, code)
    for name, text in code.items():
        path = agent.folder / name
        yield from _existing(agent.folder, [name, *_QUOTED_FILE.findall(text)])
        yield from _existing(path.parent, _QUOTED_FILE.findall(text))


def _existing(folder: Path, names: Iterable[str]) -> list[str]:
    paths = [os.path.normpath(folder / name) for name in names]
    return [path for path in paths if os.path.isfile(path) and "venv/" not in path]  # noqa: PTH113 (Path's may raise)
