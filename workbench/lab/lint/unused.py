"""Files that look like a prompt or a skill, and that the agent does not use because of their names."""

from collections.abc import Iterator
from pathlib import Path

from workbench.agent.files import PROMPT_FILE, SKILL_FILE, Problem
from workbench.agent.folder import Agent

_TEXT_SUFFIXES = (".md", ".txt", ".markdown", ".mdx")


def unused_files(agent: Agent) -> Iterator[Problem]:
    """Find them in `prompts/` and `skills/`. A file that the prompt, a skill or a tool names is in use."""
    scan = agent.scan
    known_texts = [agent.text(path) for path in (scan.prompt, *scan.skills, *scan.tools) if path]
    candidates = [(path, "skills/NAME.md") for path in _text_files(agent.folder, "skills/*")]
    for path in _text_files(agent.folder, "skills/*/*"):
        folder = path.rpartition("/")[0]
        if not any(skill.startswith(f"{folder}/") for skill in scan.skills):
            candidates.append((path, f"{folder}/{SKILL_FILE}"))
    if not scan.prompt:
        candidates += [(path, PROMPT_FILE) for path in _text_files(agent.folder, "prompts/*")]
    for path, expected in candidates:
        if path not in scan.stamps and not any(Path(path).name in text for text in known_texts):
            yield Problem(path, 1, f"this file is not used. To use it, name it {expected}")


def _text_files(folder: Path, pattern: str) -> Iterator[str]:
    for path in sorted(folder.glob(pattern)):
        relative = path.relative_to(folder)
        is_aside = path.stem.lower() in ("readme", "license") or any(part.startswith(".") for part in relative.parts)
        if path.suffix.lower() in _TEXT_SUFFIXES and path.is_file() and not is_aside:
            yield relative.as_posix()
