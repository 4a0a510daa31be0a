"""Skills: plain markdown files, and folders in the Agent Skills format."""

import re
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePosixPath

from workbench.agent.files import BrokenFile, read_text
from workbench.agent.frontmatter import split_document
from workbench.errors import InputError
from workbench.session.spec import Skill, SkillMode

MAX_LISTED_FILES = 100


def has_own_folder(path: str) -> bool:
    file = PurePosixPath(path)
    return file.name.lower() == "skill.md" and file.parent.name.lower() != "skills"


@lru_cache(maxsize=4096)
def parse_skill(path: str, text: str) -> Skill:
    document = split_document(text, path)
    fields = {key: value.strip() for key, value in document.fields.items() if isinstance(value, str)}
    file = PurePosixPath(path)
    mode: SkillMode = "on-demand" if has_own_folder(path) else "always"
    if fields.get("disable-model-invocation", "").lower() in ("true", "yes"):
        mode = "off"
    return Skill(
        name=_encodable(fields.get("name")) or (file.parent.name if has_own_folder(path) else file.stem),
        description=_encodable(fields.get("description")) or first_paragraph(document.body),
        mode=mode,
        path=path,
        header=document.header,
        body=document.body,
    )


def _encodable(field: str | None) -> str:
    """YAML spells an emoji as two surrogate escapes, which have to be joined."""
    return (field or "").encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def first_paragraph(markdown: str) -> str:
    """The first run of prose, or failing that the first heading."""
    prose = re.sub(r"^#{1,6} .*$", "", markdown, flags=re.MULTILINE).strip()
    return " ".join(re.split(r"\n\s*\n", prose or markdown.lstrip("# "), maxsplit=1)[0].split())[:1024]


def other_files(folder: Path, skill: Skill) -> list[str]:
    """What else a skill's folder holds, for the model to ask for."""
    if not has_own_folder(skill.path):
        return []
    main = folder / skill.path
    home = main.parent.resolve()
    files = (path for path in home.rglob("*") if path != home / main.name and path.is_file())
    readable = (path.relative_to(home).as_posix() for path in files if _belongs(path, home))
    return sorted(islice(readable, MAX_LISTED_FILES))


def read_other_file(folder: Path, skill: Skill, name: str) -> str:
    """A file of a skill's own folder. Neither `..` nor a link leads out of it."""
    home = (folder / skill.path).parent.resolve()
    try:
        target = home / name
        if not has_own_folder(skill.path) or not _belongs(target, home):
            raise InputError(f"{name} is not one of the files of the skill {skill.name}.")
        if not target.is_file():
            raise InputError(f"The skill {skill.name} has no file {name}.")
        return read_text(home, name)
    except BrokenFile as error:
        raise InputError(f"{name}: {error.problem.message}") from None
    except (OSError, ValueError, RuntimeError):
        raise InputError(f"{name!r} is not a usable file name.") from None


def _belongs(path: Path, home: Path) -> bool:
    target = path.resolve()
    if not target.is_relative_to(home):
        return False
    return not any(part.startswith(".") or part == "__pycache__" for part in target.relative_to(home).parts)
