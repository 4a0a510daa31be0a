"""Files that look like a part of the agent, and that it does not use because of their names."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from workbench.agent.files import (
    ENV_FILE,
    MCP_FILE,
    PROMPT_FILE,
    SETTINGS_FILE,
    SKILL_FILE,
    SKILL_FOLDERS,
    FolderScan,
    Problem,
)

_TEXT_SUFFIXES = (".md", ".txt", ".markdown", ".mdx")
_NOT_FOR_THE_AGENT = ("readme", "license", "changelog", "contributing")
_IN_SKILL_FOLDER = re.compile(rf"({'|'.join(map(re.escape, SKILL_FOLDERS))})/(.+)", re.IGNORECASE)
# Windows adds .txt to a name that it does not know, and then hides that.
_NEAR_MISSES = {
    **{f"{name.lower()}.txt": name for name in (SETTINGS_FILE, ENV_FILE, MCP_FILE, SKILL_FILE)},
    **dict.fromkeys([".workbench.toml", "workbench.yaml", "workbench.yml"], SETTINGS_FILE),
    "mcp.json": MCP_FILE,
    "system.md": PROMPT_FILE,
}


def misnamed_files(scan: FolderScan, texts: Iterable[str]) -> Iterator[Problem]:
    """Name each with what would make it work. A file that one of the agent's `texts` mentions is in use."""
    texts = list(texts)
    for path in scan.other_files():
        file = PurePosixPath(path)
        advice = _advice(scan, file)
        if advice and not (scan.folder / path).is_file():
            advice = "make it a file, or a link to one that exists"
        if advice and not any(file.name in text for text in texts):
            yield Problem(path, 1, f"this file is not used. To use it, {advice}")


def _advice(scan: FolderScan, file: PurePosixPath) -> str:
    name, directory = file.name.lower(), str(file.parent).lower()
    if directory == "." and name in _NEAR_MISSES:
        is_there = _NEAR_MISSES[name].lower() in map(str.lower, scan.stamps)
        return "" if is_there else f"name it {_NEAR_MISSES[name]}"
    if name.startswith((".", "#")) or name.partition(".")[0] in _NOT_FOR_THE_AGENT:
        return ""
    if directory == "tools" and name.endswith((".py", ".py.txt")):
        return f"name it {file.parent}/{file.name.partition('.')[0]}.py"
    is_text = name.endswith(_TEXT_SUFFIXES)
    # With no agent, the prompts are some other program's. With a prompt, another one is a draft or a backup.
    if directory == "prompts" and is_text and not scan.prompt and (scan.has_agent or name.startswith("system.")):
        return f"name it {PROMPT_FILE}"

    in_skills = _IN_SKILL_FOLDER.fullmatch(str(file))
    if not in_skills:
        return ""
    depth = in_skills[2].count("/")
    if depth == 0 and name.endswith((".zip", ".skill")):
        return "" if _holds_a_skill(scan, file.with_suffix("")) else "unzip it here"
    if depth == 0 and is_text:
        return f"name it {file.parent}/NAME.md"
    if is_text and (depth == 1 or name.startswith("skill.")) and not _holds_a_skill(scan, file.parent):
        return f"name it {file.parent}/{SKILL_FILE}"
    return ""


def _holds_a_skill(scan: FolderScan, directory: PurePosixPath) -> bool:
    prefix = f"{directory}/"
    return any(skill.startswith(prefix) for skill in scan.skills)
