"""How a text or an agent changed."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from workbench.session.blocks import without
from workbench.session.spec import AgentSpec, Tool
from workbench.session.steps import canonical, text_of
from workbench.util.align import Gap, common_start, gaps

CONTEXT_LINES = 3
MAX_DIFF_LINES = 2000
MAX_LINE_CHARS = 2000

ChangeKind = Literal["model", "prompt", "skill", "tool", "option", "order", "message"]


class Change(Struct, frozen=True):
    kind: ChangeKind
    name: str
    before: str  # empty where it was added
    after: str  # empty where it was removed
    path: str = ""  # the file that holds it, if that is known

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.name}".strip()

    @property
    def title(self) -> str:
        return f"{self.subject} {'added' if not self.before else 'changed' if self.after else 'removed'}"

    @property
    def lines(self) -> list[str]:
        return text_diff(self.before, self.after)


def pretty(value: Any) -> str:
    """A JSON value, indented, with its keys in order."""
    return msgspec.json.format(canonical(value)).decode()


def readable(text: str) -> str:
    """Text as it is, or indented if it is JSON on one line."""
    if not text.startswith(("{", "[")) or "\n" in text.rstrip():
        return text
    try:
        return msgspec.json.format(text)
    except (ValueError, RecursionError):
        return text


def text_diff(before: str, after: str) -> list[str]:
    """Unified lines, from the first "@@" on. A diff or a line too long to read is cut, with "…" to say so."""
    texts = readable(before), readable(after)
    old, new = (text.split("\n") if text else [] for text in (texts if texts[0] != texts[1] else (before, after)))
    hunks: list[list[Gap]] = []
    room = MAX_DIFF_LINES
    for removed, added in gaps(old, new, window=MAX_DIFF_LINES):
        if room <= 0:
            return [*_unified(hunks, old, new), "… more changes follow"]
        if not hunks or removed.start - hunks[-1][-1][0].stop > 2 * CONTEXT_LINES:
            hunks.append([])
        hunks[-1].append((removed, added))
        room -= len(removed) + len(added) + CONTEXT_LINES
    return list(_unified(hunks, old, new))


def _unified(hunks: list[list[Gap]], old: list[str], new: list[str]) -> Iterator[str]:
    for hunk in hunks:
        (first_old, first_new), (last_old, last_new) = hunk[0], hunk[-1]
        lead = min(CONTEXT_LINES, first_old.start)
        tail = common_start(
            old[last_old.stop : last_old.stop + CONTEXT_LINES], new[last_new.stop : last_new.stop + CONTEXT_LINES]
        )
        position = first_old.start - lead
        yield f"@@ -{_span(position, last_old.stop + tail)} +{_span(first_new.start - lead, last_new.stop + tail)} @@"
        for removed, added in hunk:
            yield from _marked(" ", old, range(position, removed.start))
            focus = common_start(old[removed.start], new[added.start]) if removed and added else 0
            yield from _marked("-", old, removed, focus)
            yield from _marked("+", new, added, focus)
            position = removed.stop
        yield from _marked(" ", old, range(position, position + tail))


def _span(start: int, stop: int) -> str:
    return f"{start + (stop > start)},{stop - start}"


def _marked(sign: str, lines: list[str], numbers: range, focus: int = 0) -> Iterator[str]:
    """If the first line is too long, what is kept of it lies around the column `focus`."""
    for number in numbers[:MAX_DIFF_LINES]:
        line = lines[number]
        start = max(0, focus - 40) if number == numbers.start and len(line) > MAX_LINE_CHARS else 0
        stop = start + MAX_LINE_CHARS
        yield f"{sign}{'…' * (start > 0)}{line[start:stop]}{'…' * (stop < len(line))}"
    if rest := len(numbers[MAX_DIFF_LINES:]):
        yield f"… {rest} more lines"


def spec_changes(old: AgentSpec, new: AgentSpec) -> list[Change]:
    if old == new:
        return []
    folder = "".join(f"agents/{name}/" for name in new.name.split("/") if name)
    settings, prompt = ("", "") if new.external else (f"{folder}workbench.toml", f"{folder}prompts/system.md")
    changes = [
        Change("model", "", old.model, new.model, settings),
        Change("prompt", "", text_of(old.prompt), text_of(new.prompt), prompt),
    ]
    for name, skill in (old.skills_by_name | new.skills_by_name).items():
        was, now = old.skills_by_name.get(name), new.skills_by_name.get(name)
        changes.append(Change("skill", name, was.text if was else "", now.text if now else "", skill.path))
        if was and now:
            changes.append(Change("skill", f"{name} mode", was.mode, now.mode, settings))
    for name in old.skill_files | new.skill_files:
        texts = (side.skill_files.get(name, "(as it was loaded)") for side in (old, new))
        changes.append(Change("skill", name, *texts))
    for name, tool in (old.tools_by_name | new.tools_by_name).items():
        before, after = old.tools_by_name.get(name), new.tools_by_name.get(name)
        changes.append(Change("tool", name, _described(before), _described(after), tool.path))
        if before and after:
            changes.append(Change("tool", f"{name} code", before.version, after.version, tool.path))
    changes += option_changes(_options(old), _options(new), settings)
    return [change for change in changes if change.before != change.after]


def option_changes(old: dict[str, Any], new: dict[str, Any], path: str = "") -> list[Change]:
    return [
        Change("option", name, pretty(old[name]) if name in old else "", pretty(new[name]) if name in new else "", path)
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _options(spec: AgentSpec) -> dict[str, Any]:
    return spec.options | ({"betas": spec.betas} if spec.betas else {})


def _described(tool: Tool | None) -> str:
    """Its definition and settings. Where it lies in its file is no change."""
    if tool is None:
        return ""
    return pretty(without(msgspec.to_builtins(tool), "definition", "path", "line", "version") | tool.definition)
