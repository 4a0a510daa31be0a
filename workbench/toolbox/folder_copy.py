"""The copy of an agent folder that a sandbox starts with: an archive in a file that has no name."""

import base64
import fnmatch
import io
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from workbench.agent.eval_folders import EVALS_GLOB, answer_paths, input_paths
from workbench.agent.folder import Agent
from workbench.agent.skills import has_own_folder
from workbench.errors import InputError
from workbench.toolbox.copy_secrets import SecretEraser

Entries = list[tuple[str, os.stat_result]]

MAX_COPY_BYTES = 200_000_000
MAX_COPY_FILES = 20_000
# Secrets and where they are usually kept, sessions, and caches.
_LEFT_OUT = (
    *(".env", ".env.*", ".envrc", "*.env", ".mcp.json", "settings.local.json", ".credentials.json"),
    *(".ssh", ".aws", ".gnupg", ".config", ".docker", ".kube", ".netrc", ".npmrc", ".pypirc", ".git-credentials"),
    *("id_rsa", "id_ecdsa", "id_ed25519", "id_dsa", ".pgpass", ".htpasswd", ".azure", ".dev.vars", ".terraform"),
    *("*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx", "*.ppk", "*.tfstate", "*.tfstate.*", "token.pickle"),
    *(".workbench", ".git", "__pycache__", ".mypy_cache", ".ruff_cache", ".pytest_cache"),
)
_LEFT_OUT_NAME = re.compile("|".join(map(fnmatch.translate, _LEFT_OUT)))


def fingerprint(entries: Entries) -> object:
    """A value that changes when a file does."""
    files = (entry for entry in entries if not stat.S_ISDIR(entry[1].st_mode))
    return [(name, status.st_ctime_ns) for name, status in files]


def pack(agent: Agent, entries: Entries) -> IO[bytes]:
    """Archive these files of the folder. Raises InputError if one cannot be read."""
    import tarfile  # these two are kept out of the launch
    import tempfile

    eraser = SecretEraser(agent)
    file = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    with tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, status in entries:
            member = tarfile.TarInfo(name)
            member.mode, member.mtime = stat.S_IMODE(status.st_mode) | stat.S_IWUSR, int(status.st_mtime)
            try:
                if stat.S_ISREG(status.st_mode):
                    content = eraser.erased(name, (agent.folder / name).read_bytes())
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
                    continue
                member.type = tarfile.DIRTYPE
                if stat.S_ISLNK(status.st_mode):
                    member.type, member.linkname = tarfile.SYMTYPE, str((agent.folder / name).readlink())
                archive.addfile(member)
            except OSError as error:
                file.close()
                raise InputError(f"{name} cannot be copied into the sandbox: {error.strerror or error}.") from error
    file.seek(0)
    return file


def pack_tests(agent: Agent) -> str:
    """Archive what the copy lacks of evals/, in base64. A check needs it, and gets it once the run is over."""
    entries: Entries = []
    for evals in agent.folder.glob(EVALS_GLOB):
        if evals.resolve().is_relative_to(agent.folder):
            left_out = input_paths(evals) | _env_files(agent)
            entries += _walk(agent.folder, f"{evals.name}/", left_out, set())
    with pack(agent, entries) as archive:
        return base64.b64encode(archive.read()).decode()


def _env_files(agent: Agent) -> set[Path]:
    return {(each.folder / each.scan.env).resolve() for each in agent.walk() if each.scan.env}


def _answers(agent: Agent) -> set[Path]:
    """The tests of the agent, of its sub-agents and of their skills."""
    owners = set()
    for each in agent.walk():
        owners.add(each.folder)
        owners.update((each.folder / skill.path).parent for skill in each.skills if has_own_folder(skill.path))
    return {path for owner in owners for path in answer_paths(owner)}


def list_copy(agent: Agent, mounted: set[Path]) -> Entries:
    """List the folder, without its secrets, its tests' answers and the `mounted` paths.

    At the limit it stops, and raises InputError.
    """
    # The agent's own links are followed, once the user has allowed them. Any other stays a link, to nowhere.
    read = [each.path_prefix.removeprefix(agent.path_prefix) + path for each in agent.walk() for path in each.parsed]
    followed = {link for link in agent.scan.links if any(f"{path}/".startswith(f"{link}/") for path in read)}
    entries = []
    sizes: Counter[str] = Counter()  # by the top-level name
    counts: Counter[str] = Counter()
    total = 0
    for name, status in _walk(agent.folder, "", mounted | _env_files(agent) | _answers(agent), followed):
        entries.append((name, status))
        top = name.partition("/")[0]
        sizes[top] += status.st_size
        counts[top] += 1
        total += status.st_size
        if total > MAX_COPY_BYTES or len(entries) > MAX_COPY_FILES:
            largest = (sizes if total > MAX_COPY_BYTES else counts).most_common(1)[0][0]
            raise InputError(
                f"The folder is too large to copy into the sandbox: the limit is {MAX_COPY_BYTES // 10**6} MB and "
                f"{MAX_COPY_FILES:,} files. Move {largest} out of it, or give the agent a folder of its own."
            )
    return entries


def _walk(root: Path, directory: str, left_out: set[Path], followed: set[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the regular files, directories and links. Sockets, pipes and devices are not copied."""
    try:
        paths = sorted((root / directory).iterdir(), key=str)
    except OSError:  # the tools could not have read it either
        return
    for path in paths:
        name = directory + path.name
        if path in left_out or _LEFT_OUT_NAME.match(path.name.lower()):
            continue
        try:
            status = path.stat(follow_symlinks=name in followed)
            is_environment = stat.S_ISDIR(status.st_mode) and (path / "pyvenv.cfg").exists()
        except OSError:
            continue
        if stat.S_ISDIR(status.st_mode) and not is_environment:
            yield name, status
            yield from _walk(root, f"{name}/", left_out, followed)
        elif stat.S_ISREG(status.st_mode) or (
            stat.S_ISLNK(status.st_mode) and not any(each.is_relative_to(path) for each in left_out)
        ):
            yield name, status
