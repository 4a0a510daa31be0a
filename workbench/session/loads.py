"""Which skills a call loaded, and how a tool's result may spell a file's text."""

import json
from functools import lru_cache

from workbench.session.spec import LOAD_SKILL, AgentSpec, Skill
from workbench.session.steps import Call, Result
from workbench.session.wrappers import skill_asked_for

# The ways a tool may hand a file back: as it is or inside JSON, with either kind of line end.
_SPELLINGS = [(ending, escaping) for ending in ("\n", "\r\n") for escaping in (None, False, True)]


def _spell(text: str, ending: str, ascii_only: bool | None) -> str:
    text = text.replace("\n", ending)
    return text if ascii_only is None else json.dumps(text, ensure_ascii=ascii_only)[1:-1]


@lru_cache(maxsize=4096)  # every result is searched for every skill
def _spellings(text: str) -> frozenset[str]:
    return frozenset(_spell(text, *how) for how in _SPELLINGS)


def skills_loaded(call: Call, result: Result | None, spec: AgentSpec) -> list[str]:
    """The skills that a call loads: by asking for one, by naming its file, or by returning its text."""
    arguments = call.input if isinstance(call.input, dict) else {}
    if call.name == LOAD_SKILL:
        return [str(arguments.get("name"))]
    if skill := skill_asked_for(call):
        return [skill]
    named = [value for value in arguments.values() if isinstance(value, str)]
    text = result.text if result and result.origin != "edited" else ""
    return [
        skill.name
        for skill in spec.skills
        if any(value.endswith(skill.path) for value in named) or holds_skill(text, skill)
    ]


def respelled(old: str, new: str) -> list[tuple[str, str]]:
    """Return two texts in each of the ways in which a tool may hand a file back."""
    return [(_spell(old, *spelling), _spell(new, *spelling)) for spelling in _SPELLINGS]


def holds_skill(text: str, skill: Skill) -> bool:
    """Whether `text` contains the body of a skill."""
    return holds_text(text, skill.body)


def holds_text(text: str, part: str) -> bool:
    """Whether `text` contains `part`, as it is or JSON-escaped, with either kind of line end."""
    return 0 < len(part) <= len(text) and any(spelling in text for spelling in _spellings(part))


def with_new_file(text: str, old: str, new: str) -> str:
    """Replace a file's old text in a result with its new text, escaped in the same way."""
    if text.strip() == old:
        return new
    spelling = next((each for each in _SPELLINGS if _spell(old, *each) in text), _SPELLINGS[0])
    return text.replace(_spell(old, *spelling), _spell(new.strip(), *spelling))
