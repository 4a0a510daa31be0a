"""Reading the sessions of version 0.1.0, which stored no splices.

That version replaced a skill's exact old text as it built each request. Its past requests are rebuilt in the same way.
A setup that is `spliced` never comes here.
"""

from collections.abc import Iterable, Iterator
from functools import partial

from workbench.session.blocks import map_text
from workbench.session.loads import respelled, with_new_file
from workbench.session.spans import Span
from workbench.session.spec import AgentSpec, Skill
from workbench.session.steps import Call, Content, Result, Setup


def is_format_one(setup: Setup) -> bool:
    return not (setup.spliced or setup.spec.splices or setup.spec.external)


def source_sent(setup: Setup, span: Span) -> str:
    """Return the version of a span's file that a request had under a setup of format 1. Empty for the span's own."""
    if not is_format_one(setup) or span.skill is None or span.skill[0] != setup.spec.name:
        return ""
    _, name, other_file = span.skill
    if other_file:
        return setup.spec.skill_files.get(f"{name}/{other_file}", "")
    skill = setup.spec.skills_by_name.get(name)
    is_exact = not span.masked or span.text in span.source
    return skill.text if skill and is_exact else ""


def _versions(old: Skill, new: Skill | None) -> Iterator[tuple[str, str]]:
    gone = f"[The skill {old.name} is no longer available.]"
    for before, after in ((old.text, new.text if new else gone), (old.body, new.body if new else gone)):
        if before.strip():
            yield from respelled(before, after)


class FormatOneSkills:
    """Replaces every earlier version of a skill with the one in force."""

    def __init__(self, earlier: Iterable[AgentSpec], current: AgentSpec) -> None:
        self._files = current.skill_files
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

    def content_of(self, call: Call, result: Result, repairs: list[str]) -> Content:
        """Return a result as it was sent. A sentence is appended to `repairs` for each skill that was replaced."""
        content = result.content
        updated: set[str] = set()
        loaded = {call.skill_file: result.text.strip()} if call.skill_file else result.skill_files
        for file, old in loaded.items():
            new = self._files.get(file, old)
            if new.strip() != old and not result.is_error:
                content = map_text(content, partial(with_new_file, old=old, new=new))
                updated.add(file)
        content = map_text(content, lambda text: self._apply(text, self._longest_first, updated))
        repairs += [f"Put the current text of {name} into step {result.number}." for name in sorted(updated)]
        return content

    def _apply(self, text: str, candidates: list[str], updated: set[str]) -> str:
        for n, old in enumerate(candidates):
            if old in text:
                new, name = self._replacements[old]
                if new != old:
                    updated.add(name)
                return new.join(self._apply(part, candidates[n + 1 :], updated) for part in text.split(old))
        return text
