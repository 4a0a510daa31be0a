"""The agent as it was in a git commit, in a temporary folder. Neither the working tree nor the repository changes."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from workbench.agent.eval_folders import EVALS_GLOB
from workbench.agent.files import FolderScan
from workbench.agent.folder import Agent
from workbench.agent.interpreter import Interpreter, Relocation, find_interpreters
from workbench.agent.trust import trusted_as
from workbench.errors import InputError, StorageError
from workbench.lab.evals.editable import editable_paths
from workbench.lab.evals.git import ignored_paths, run_git
from workbench.lab.evals.recording import WHOLE_RECORDINGS
from workbench.loop.consent import EVERY_TOOL
from workbench.loop.runtime import AgentRuntime
from workbench.toolbox.confinement import asks_for_sandbox

OLD_TOKEN_PREFIX = "old:"  # before a value of --approve, it agrees to what only the commit's files ask for
_LARGEST_COPY_BYTES = 50_000_000
_NOT_CARRIED_OVER = ("__pycache__", ".workbench", ".git")


class Commit(NamedTuple):
    ref: str  # as the user gave it
    sha: str
    root: Path  # of the working tree


def find_commit(folder: Path, ref: str) -> Commit:
    """Raises InputError unless `folder` is in a repository that has this commit."""
    try:
        root = Path(run_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n")).resolve()
    except InputError as error:
        raise InputError(f"To compare with {ref}, the agent must be in a git repository. {error}") from None
    try:
        sha = run_git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    except InputError:
        raise InputError(f"The repository {root} has no commit {ref}. If the clone is shallow, fetch it.") from None
    return Commit(ref, sha, root)


@asynccontextmanager
async def runtime_at(commit: Commit, today: AgentRuntime, *, runs_tools: bool) -> AsyncIterator[AgentRuntime]:
    """Load the commit's agent, with today's evals, .env, Python and ignored files.

    It is trusted with exactly what the user has agreed to for the real folder.
    """
    with tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True) as temporary:
        root = Path(temporary).resolve() / "tree" / commit.root.name
        folder = root / today.folder.relative_to(commit.root)
        try:
            await asyncio.to_thread(_check_out, commit, root, Path(temporary, "index"), today.agent)
            pythons = {
                name: await asyncio.to_thread(_relocated, python, commit.root, root)
                for name, python in find_interpreters(today.agent).items()
            }
        except OSError as error:
            raise StorageError(f"Cannot check out {commit.ref} in {temporary}: {error}") from error
        with trusted_as(root, commit.root):
            async with AgentRuntime(folder, today.policy().chosen_model) as runtime:
                runtime.pythons = pythons
                approved = today.consent.approved
                for_old = [each for each in approved if each.startswith(OLD_TOKEN_PREFIX) or each == EVERY_TOOL]
                runtime.approve(each.removeprefix(OLD_TOKEN_PREFIX) for each in for_old)
                _require_usable(runtime, commit)
                if runs_tools:
                    if not runtime.agent.scan.has_agent:
                        raise InputError(f"{commit.ref} has no agent in {today.folder}.")
                    await runtime.refresh()
                    _require_usable(runtime, commit)
                yield runtime


def _require_usable(runtime: AgentRuntime, commit: Commit) -> None:
    if requests := runtime.trust_requests:
        advice = f"Allow it first, with --approve {OLD_TOKEN_PREFIX}{requests[0].token}."
        raise InputError(f"In {commit.ref}, {requests[0].message} {advice}")
    if fatal := [f"In {commit.ref}, {problem}" for problem in runtime.problems if problem.fatal]:
        raise InputError("\n".join(fatal))


def _check_out(commit: Commit, root: Path, index: Path, today: Agent) -> None:
    """Write the whole commit, since an agent may link to or import from elsewhere in its repository."""
    root.mkdir(parents=True)
    run_git(commit.root, "read-tree", commit.sha, index=index)
    run_git(commit.root, "checkout-index", "--all", f"--prefix={root}/", index=index)
    inside = today.folder.relative_to(commit.root)
    for entry in run_git(commit.root, "ls-files", "--stage", "-z", index=index).split("\0"):
        path = entry.partition("\t")[2]
        if entry.startswith("120000") and (root / path).is_symlink():
            _repoint(root / path, commit.root / path, root, commit.root)
        elif entry.startswith("160000") and Path(path).is_relative_to(inside):
            raise InputError(f"{path} is a submodule, whose files {commit.ref} does not hold. It cannot be compared.")

    folder = root / inside
    if not folder.resolve().is_relative_to(root) or not folder.is_dir():
        raise InputError(f"{commit.ref} has no folder {inside}.")
    _carry_over_ignored(today.folder, root, commit.root, for_sandbox=asks_for_sandbox(today))

    replaced = [WHOLE_RECORDINGS, *_env_files(FolderScan(folder)), *_env_files(today.scan)]
    replaced += [path.name for each in (folder, today.folder) for path in each.glob(EVALS_GLOB)]
    replaced += [f"{Path(skill.path).parent}/evals" for skill in today.skills]
    for path in dict.fromkeys(replaced):
        _carry_over(today.folder / path, folder / path, root, commit.root, may_link=False)
        target = (today.folder / path).resolve()
        if (today.folder / path).is_symlink() and target.is_relative_to(commit.root):
            _carry_over(target, root / target.relative_to(commit.root), root, commit.root, may_link=False)


def _relocated(python: Interpreter, real_root: Path, root: Path) -> Interpreter:
    """Today's Python, made to import the copy's version of each of the repository's editable packages."""
    import_path = []
    for real, name in editable_paths(python.path):
        real = real.resolve()
        if not real.is_relative_to(real_root) or real.name == "site-packages":
            continue
        copy = root / real.relative_to(real_root)
        if real.is_dir():
            _carry_over_ignored(real, root, real_root)  # such as a compiled extension
        if not name:
            import_path.append(copy)
        elif name == real.name:
            import_path.append(copy.parent)
        else:  # a module, or a package whose directory has another name
            links = Path(tempfile.mkdtemp(dir=root.parents[1]))
            link = links / name.replace(".", "/")
            link.parent.mkdir(parents=True, exist_ok=True)
            suffix = "" if real.is_dir() else ".py"
            link.with_name(link.name + suffix).symlink_to(copy.with_name(copy.name + suffix))
            import_path.append(links)
    return structs.replace(python, relocation=Relocation(real_root, root, tuple(map(str, import_path))))


def _carry_over_ignored(real_folder: Path, root: Path, real_root: Path, *, for_sandbox: bool = False) -> None:
    """A sandbox follows no link out of its folder, so for one only a Python environment is linked."""
    folder = root / real_folder.relative_to(real_root)
    for path in ignored_paths(real_folder):
        if not set(Path(path).parts).intersection(_NOT_CARRIED_OVER) and not os.path.lexists(folder / path):
            may_link = not for_sandbox or (real_folder / path / "pyvenv.cfg").exists()
            _carry_over(real_folder / path, folder / path, root, real_root, may_link=may_link)


def _env_files(scan: FolderScan) -> list[str]:
    inner = [f"{path}/{name}" for path, each in scan.agents.items() for name in _env_files(each)]
    return [scan.env, *inner] if scan.env else inner


def _repoint(link: Path, real_link: Path, root: Path, real_root: Path) -> None:
    """Make a link lead where it would from its real place: into the copy, or to the same thing outside."""
    target = Path(os.path.normpath(real_link.parent / link.readlink()))
    if target.is_relative_to(real_root):
        target = Path(os.path.relpath(root / target.relative_to(real_root), link.parent))
    link.unlink()
    link.symlink_to(target)


def _carry_over(source: Path, copy: Path, root: Path, real_root: Path, *, may_link: bool = True) -> None:
    """Make `copy` what `source` is today, which may be nothing. Packages and large data are linked, not copied."""
    if copy == root or not copy.parent.resolve().is_relative_to(root):  # behind a link, it is today's already
        return
    if copy.is_dir() and not copy.is_symlink():
        shutil.rmtree(copy)
    copy.unlink(missing_ok=True)
    if not os.path.lexists(source):
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink():  # it stays one, so that what is behind it needs the same trust
        copy.symlink_to(source.readlink())
        _repoint(copy, source, root, real_root)
        if source.exists() and not copy.exists() and copy.resolve().is_relative_to(root):
            _carry_over(source.resolve(), copy.resolve(), root, real_root, may_link=may_link)
    elif may_link and _is_bulky(source):
        copy.symlink_to(source)
    elif source.is_dir():
        copy.mkdir()
        for child in source.iterdir():
            if child.name not in _NOT_CARRIED_OVER:
                _carry_over(child, copy / child.name, root, real_root, may_link=False)
    elif source.is_file():
        shutil.copy2(source, copy)


def _is_bulky(path: Path) -> bool:
    if path.name == "node_modules" or (path / "pyvenv.cfg").exists():
        return True
    size = path.lstat().st_size
    for inner in path.rglob("*"):
        size += inner.lstat().st_size
        if size > _LARGEST_COPY_BYTES:
            break
    return size > _LARGEST_COPY_BYTES
