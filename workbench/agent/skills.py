"""Skills: plain markdown files, and folders in the Agent Skills format."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePosixPath

from workbench.agent.eval_folders import EVALS_GLOB, answer_paths
from workbench.agent.files import SETTINGS_FILE, BrokenFile, read_text
from workbench.agent.frontmatter import blank_lines_before, split_document
from workbench.errors import InputError
from workbench.session.spec import Skill, SkillMode

MAX_LISTED_FILES = 100
MAX_DESCRIPTION_CHARS = 1024  # the limit of the Agent Skills specification


def has_own_folder(path: str) -> bool:
    """Whether a skill is in the Agent Skills format, NAME/SKILL.md, and not a single file."""
    file = PurePosixPath(path)
    return file.name.lower() == "skill.md" and file.parent.name.lower() != "skills"


@lru_cache(maxsize=4096)
def parse_skill(path: str, text: str, agent_folder_name: str = "") -> Skill:
    """The skill in a file. What its frontmatter leaves out is taken from its path and its first paragraph."""
    document = split_document(text, path)
    fields = {key: value.strip() for key, value in document.fields.items() if isinstance(value, str)}
    file = PurePosixPath(path)
    mode: SkillMode = "on-demand" if has_own_folder(path) else "always"
    if fields.get("disable-model-invocation", "").lower() in ("true", "yes"):
        mode = "off"
    default_name = file.stem
    if has_own_folder(path):
        default_name = file.parent.name or agent_folder_name
    description = _join_surrogates(fields.get("description")) or first_paragraph(document.body)
    if when_to_use := _join_surrogates(fields.get("when_to_use") or fields.get("when-to-use")):
        description = f"{description} - {when_to_use}"
    return Skill(
        name=_join_surrogates(fields.get("name")) or default_name,
        description=description,
        mode=mode,
        path=path,
        header=document.header,
        body=_with_folders(document.body, file),
        blank_lines=blank_lines_before(text),
    )


def _with_folders(body: str, file: PurePosixPath) -> str:
    """Fill in Claude Code's variables, with paths from the agent folder, which is where tools run."""
    plugin = "/".join(file.parts[:2]) if file.parts[0].lower() == "plugins" else "."
    return body.replace("${CLAUDE_SKILL_DIR}", str(file.parent)).replace("${CLAUDE_PLUGIN_ROOT}", plugin)


def _join_surrogates(field: str | None) -> str:
    """Make a field valid Unicode. YAML can spell an emoji as two surrogate escapes."""
    return (field or "").encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def first_paragraph(markdown: str) -> str:
    """The first run of prose, or failing that the first heading."""
    prose = re.sub(r"^#{1,6} .*$", "", markdown, flags=re.MULTILINE).strip()
    paragraphs = re.split(r"\n\s*\n", prose or markdown.lstrip("# "), maxsplit=1)
    return " ".join(paragraphs[0].split())[:MAX_DESCRIPTION_CHARS]


def other_files(folder: Path, skill: Skill) -> list[str]:
    """The names of the other files in a skill's folder, which the model can ask for."""
    if not has_own_folder(skill.path):
        return []
    main = folder / skill.path
    skill_folder = main.parent.resolve()
    not_listed = {main.name, *(evals.name for evals in skill_folder.glob(EVALS_GLOB))}
    if "/" not in skill.path:  # the agent's own files lie beside the skill's
        not_listed.add(SETTINGS_FILE)
    files = (path for path in _files_under(skill_folder, not_listed) if path.is_file())
    readable = (path.relative_to(skill_folder).as_posix() for path in files if _is_readable(path, skill_folder))
    return sorted(islice(readable, MAX_LISTED_FILES))


def _files_under(folder: Path, skipped: set[str]) -> Iterator[Path]:
    """A folder's files, without the `skipped` names at its top, hidden folders and packages."""
    for parent, folders, names in os.walk(folder):
        left_out = skipped if parent == str(folder) else set()
        folders[:] = sorted(name for name in folders if name not in {*left_out, "node_modules"} and name[0] != ".")
        yield from (Path(parent, name) for name in sorted(names) if name not in left_out)


def read_other_file(folder: Path, skill: Skill, name: str) -> str:
    """The text of a file in a skill's folder. A name that leads out of it, by `..` or a link, is refused.

    So are the skill's tests, which hold their answers.
    """
    skill_folder = (folder / skill.path).parent.resolve()
    try:
        target = skill_folder / name
        if not has_own_folder(skill.path) or not _is_readable(target, skill_folder):
            raise InputError(f"{name} is not one of the files of the skill {skill.name}.")
        is_answer = any(target.resolve().is_relative_to(path) for path in answer_paths(skill_folder))
        if is_answer or not target.is_file():
            raise InputError(f"The skill {skill.name} has no file {name}.")
        return read_text(skill_folder, name)
    except BrokenFile as error:
        raise InputError(f"{name}: {error.problem.message}") from None
    except (OSError, ValueError, RuntimeError):
        raise InputError(f"{name!r} is not a usable file name.") from None


def _is_readable(path: Path, skill_folder: Path) -> bool:
    """Whether a path, with its links followed, is inside the skill's folder and is not hidden."""
    target = path.resolve()
    if not target.is_relative_to(skill_folder):
        return False
    return not any(part.startswith(".") or part == "__pycache__" for part in target.relative_to(skill_folder).parts)
