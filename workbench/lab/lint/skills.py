"""Checks of a skill's frontmatter against the Agent Skills specification. Unknown keys are left alone."""

import re
from collections.abc import Iterator
from functools import lru_cache

from workbench.agent.files import Problem, line_of
from workbench.agent.folder import Agent
from workbench.agent.frontmatter import Document, split_document
from workbench.agent.skills import has_own_folder
from workbench.lab.lint.wording import gist, vague_description

_MAX_LENGTHS = {"name": 64, "description": 1024, "compatibility": 500}


def skill_problems(agent: Agent) -> Iterator[Problem]:
    """Find invalid frontmatter, and descriptions that would not help a model to choose a skill."""
    first_described_as: dict[tuple[str, ...], str] = {}
    for skill in agent.skills:
        text = agent.text(skill.path)
        if not text:
            continue
        faults = list(_header_faults(skill.path, text, (agent.folder / skill.path).parent.name))
        if skill.mode == "on-demand":  # only then does the model choose by the description
            if fault := vague_description(skill.name, skill.description):
                faults.append(("description", f"{skill.name} {fault}"))
            else:
                first = first_described_as.setdefault(gist(skill.description), skill.name)
                if first != skill.name:
                    faults.append(("description", f"{skill.name} has nearly the same description as {first}"))
        for key, message in faults:
            yield Problem(skill.path, line_of(text, re.compile(rf"^{key}\s*:", re.IGNORECASE | re.MULTILINE)), message)


@lru_cache(maxsize=4096)
def _header_faults(path: str, text: str, folder: str) -> tuple[tuple[str, str], ...]:
    """The faults in a skill's frontmatter, each as the key that it is about and a message."""
    document = split_document(text, path)
    faults = [
        (key, f"{key} is not valid YAML, so other tools may drop the skill: quote it") for key in document.lenient
    ]
    if has_own_folder(path):
        faults += _against_specification(document, folder)
    return tuple(faults)


def _against_specification(document: Document, folder: str) -> Iterator[tuple[str, str]]:
    fields = document.fields
    if missing := [key for key in ("name", "description") if not fields.get(key)]:
        yield missing[0], f"the frontmatter needs a {' and a '.join(missing)}"
    for key, max_length in _MAX_LENGTHS.items():
        value = fields.get(key, "")
        if not isinstance(value, str):
            yield key, f"{key} must be text: quote it"
        elif len(value.strip()) > max_length:
            yield key, f"{key} has {len(value.strip())} characters, and may have {max_length}"
    name = fields.get("name")
    if isinstance(name, str) and name:
        if name != name.lower() or not re.fullmatch(r"[^\W_]+(-[^\W_]+)*", name):
            yield "name", f"the name {name} may hold only lower-case letters, digits and single hyphens"
        elif name != folder:
            yield "name", f"the name {name} must be that of its folder, {folder}"
    if not isinstance(fields.get("metadata") or {}, dict):
        yield "metadata", "metadata must be lines of key: value"
