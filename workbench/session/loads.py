"""Which skills a call loaded, and the exact-text replacement by which requests without splices were built."""

import json
from collections.abc import Iterable, Iterator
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


def _versions(old: Skill, new: Skill | None) -> Iterator[tuple[str, str]]:
    gone = f"[The skill {old.name} is no longer available.]"
    for before, after in ((old.text, new.text if new else gone), (old.body, new.body if new else gone)):
        if before.strip():
            yield from ((_spell(before, *spelling), _spell(after, *spelling)) for spelling in _SPELLINGS)


class SkillUpdates:
    """Replaces every earlier version of a skill with the one in force, as setups stored without splices rely on."""

    def __init__(self, earlier: Iterable[AgentSpec], current: AgentSpec) -> None:
        self._replacements: dict[str, tuple[str, str]] = {}
        seen = {skill for spec in earlier for skill in spec.skills}
        outdated = False
        for old in sorted(seen.difference(current.skills), key=lambda skill: (skill.name, skill.text)):
            new = self._successor(old, current)
            if new is None or new.text != old.text:
                outdated = True
                for before, after in _versions(old, new):
                    self._replacements.setdefault(before, (after, old.name))
        if outdated:  # an old text may be part of a current one, which must then be left whole
            olds = list(self._replacements)
            for skill in current.skills:
                if skill.mode != "off" and any(old in skill.text for old in olds):
                    self._replacements |= {text: (text, skill.name) for text, _ in _versions(skill, skill)}
        self._longest_first = sorted(self._replacements, key=len, reverse=True)

    @staticmethod
    def _successor(old: Skill, current: AgentSpec) -> Skill | None:
        new = current.skills_by_name.get(old.name) or next((s for s in current.skills if s.path == old.path), None)
        return new if new and new.mode != "off" else None

    def apply(self, text: str, updated: set[str]) -> str:
        """Return `text` with the current version of each skill. The names of those that changed go into `updated`."""
        return self._apply(text, self._longest_first, updated)

    def _apply(self, text: str, candidates: list[str], updated: set[str]) -> str:
        for n, old in enumerate(candidates):
            if old in text:
                new, name = self._replacements[old]
                if new != old:
                    updated.add(name)
                return new.join(self._apply(part, candidates[n + 1 :], updated) for part in text.split(old))
        return text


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


def holds_skill(text: str, skill: Skill) -> bool:
    """Whether `text` contains the body of a skill."""
    return holds_text(text, skill.body)


def holds_text(text: str, part: str) -> bool:
    """Whether `text` contains `part`, as it is or JSON-escaped, with either kind of line end."""
    return 0 < len(part) <= len(text) and any(spelling in text for spelling in _spellings(part))


def files_loaded(call: Call, result: Result | None) -> dict[str, str]:
    """The skills' files that a result holds, by "skill/file", each with the text that it had then."""
    if not result or result.origin == "edited" or result.is_error:
        return {}
    if file := call.skill_file:
        return {file: result.text.strip()}
    return result.skill_files


def with_new_file(text: str, old: str, new: str) -> str:
    """Replace a file's old text in a result with its new text, escaped in the same way."""
    if text.strip() == old:
        return new
    spelling = next((each for each in _SPELLINGS if _spell(old, *each) in text), _SPELLINGS[0])
    return text.replace(_spell(old, *spelling), _spell(new.strip(), *spelling))
