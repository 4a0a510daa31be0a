"""Line diffs of texts, and lists of what changed between two versions of an agent."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from workbench.session.blocks import without
from workbench.session.spec import AgentSpec, Tool
from workbench.session.steps import canonical, text_of
from workbench.util.line_diff import line_diff

ChangeKind = Literal["model", "prompt", "skill", "file", "tool", "option", "order", "message"]


class Change(Struct, frozen=True):
    """One thing that differs between two agents or two requests, with its old and new text."""

    kind: ChangeKind
    name: str
    before: str  # empty where it was added
    after: str  # empty where it was removed
    path: str = ""  # the file that holds it, if that is known

    @property
    def subject(self) -> str:
        """What changed, such as "skill refunds"."""
        return f"{self.kind} {self.name}".strip()

    @property
    def title(self) -> str:
        """What changed and how, such as "skill refunds added"."""
        if not self.before:
            return f"{self.subject} added"
        if not self.after:
            return f"{self.subject} removed"
        return f"{self.subject} changed"

    @property
    def lines(self) -> list[str]:
        """The change as a unified diff."""
        return text_diff(self.before, self.after)


def pretty(value: Any) -> str:
    """Format a value as indented JSON with sorted keys."""
    return msgspec.json.format(canonical(value)).decode()


def indented_json(text: str) -> bytes | None:
    """Indent `text` if it is JSON on one line. The result is left as UTF-8, since decoding it takes as long again."""
    if not text.startswith(("{", "[")) or "\n" in text.rstrip():
        return None
    try:
        return msgspec.json.format(text.encode())
    except (ValueError, RecursionError):
        return None


def readable(text: str) -> str:
    """Indent `text` if it is JSON on one line. Return any other text as it is."""
    indented = indented_json(text)
    return indented.decode() if indented else text


def text_diff(before: str, after: str) -> list[str]:
    """Return the `line_diff` of two texts, with one-line JSON indented first."""
    old_text, new_text = readable(before), readable(after)
    if old_text == new_text:  # they differ in layout at most, which indenting would hide
        old_text, new_text = before, after
    old = old_text.split("\n") if old_text else []
    new = new_text.split("\n") if new_text else []
    return line_diff(old, new)


def spec_changes(old: AgentSpec, new: AgentSpec) -> list[Change]:
    """List what differs between two versions of an agent, each with the file that holds it, if that is known."""
    if old == new:
        return []
    settings_path = prompt_path = ""
    if not new.external:
        folder = "".join(f"agents/{name}/" for name in new.name.split("/") if name)
        settings_path = f"{folder}workbench.toml"
        prompt_path = f"{folder}prompts/system.md"
    candidates = [
        Change("model", "", old.model, new.model, settings_path),
        Change("prompt", "", text_of(old.prompt), text_of(new.prompt), prompt_path),
        Change("prompt", "of the MCP servers", "\n".join(old.server_instructions), "\n".join(new.server_instructions)),
        *_compare_skills(old, new, settings_path),
        *source_changes(old, new),
        *_compare_tools(old, new),
        *option_changes(_options(old), _options(new), settings_path),
    ]
    return [change for change in candidates if change.before != change.after]


def _compare_skills(old: AgentSpec, new: AgentSpec, settings_path: str) -> Iterator[Change]:
    for name, skill in (old.skills_by_name | new.skills_by_name).items():
        before, after = old.skills_by_name.get(name), new.skills_by_name.get(name)
        yield Change("skill", name, before.text if before else "", after.text if after else "", skill.path)
        if before and after:
            yield Change("skill", f"{name} mode", before.mode, after.mode, settings_path)
    unchanged = "(as it was loaded)"
    for name in old.skill_files | new.skill_files:
        yield Change("skill", name, old.skill_files.get(name, unchanged), new.skill_files.get(name, unchanged))


def source_changes(old: AgentSpec, new: AgentSpec) -> Iterator[Change]:
    """Compare the text that each sends for the spans that either has spliced. Our own skills are compared apart."""
    before, after = ({splice.key: splice for splice in spec.splices} for spec in (old, new))
    skills = tuple(skill.path for skill in (*old.skills, *new.skills))
    changes = {}
    for key, splice in (before | after).items():
        old_text, new_text = (side[key].new if key in side else splice.old for side in (before, after))
        if not splice.file.endswith(skills):
            changes[Change("file", splice.file, old_text, new_text, splice.file)] = True
    yield from changes


def _compare_tools(old: AgentSpec, new: AgentSpec) -> Iterator[Change]:
    for name, tool in (old.tools_by_name | new.tools_by_name).items():
        before, after = old.tools_by_name.get(name), new.tools_by_name.get(name)
        if old.external and new.external and before and after and before.definition == after.definition:
            continue  # the rest says only how it is answered here
        yield Change("tool", name, _described(before), _described(after), tool.path)
        if before and after:
            yield Change("tool", f"{name} code", before.version, after.version, tool.path)


def option_changes(old: dict[str, Any], new: dict[str, Any], path: str = "") -> list[Change]:
    """List the request options that were added, removed or changed. `path` is the file that sets them."""
    changes = []
    for name in old | new:
        if old.get(name) != new.get(name):
            before = pretty(old[name]) if name in old else ""
            after = pretty(new[name]) if name in new else ""
            changes.append(Change("option", name, before, after, path))
    return changes


def _options(spec: AgentSpec) -> dict[str, Any]:
    return spec.options | ({"betas": spec.betas} if spec.betas else {})


def _described(tool: Tool | None) -> str:
    """Format a tool's definition and settings. Its location is left out, since moving a tool does not change it."""
    if tool is None:
        return ""
    return pretty(without(msgspec.to_builtins(tool), "definition", "path", "line", "version") | tool.definition)
