"""Claude Code's lists of skills and of sub-agents, as it would write them today."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from workbench.session.spans import Span, SpanForm
from workbench.sources.entries import Entry, Layout
from workbench.sources.files import SourceFiles, is_in_project
from workbench.sources.forms import field_of
from workbench.sources.frontmatter import is_conditional, is_unlisted, listed_tools
from workbench.sources.templates import CannotPatch
from workbench.sources.wrappers import agent_entries, skill_entries

SKILL_FILES = (".claude/skills/*/SKILL.md", ".claude/commands/**/*.md")
# Claude Code sorts names as a dictionary does: these marks come first, in this order, and letter case is ignored.
_MARKS_FIRST = str.maketrans("_-:.", "\1\2\3\4")


class Catalogues:
    """`spans` are all that the recording has. A list's `omitted` spans are of the files that stay out of it."""

    def __init__(self, files: SourceFiles, spans: list[Span]) -> None:
        self._files = files
        self._spans = {(span.form, span.head, span.text): span for span in spans}
        self._listed = {span.file for span in spans if span.form in ("listing", "description")}

    def change_skills(self, text: str, omitted: list[Span], layout: Layout) -> None:
        lines = list(skill_entries(text))
        if not all(line["name"] for line in lines):  # the list was too long, and how it is shortened is not known
            return
        recorded = [self._recorded("listing", line["head"], line["text"].rstrip()) for line in lines]
        today = [entry for entry in recorded if not self._has_left_skills(entry.span, omitted)]
        renamed = {entry.span.file for entry in recorded if entry not in today}
        others = {line["name"] for line, entry in zip(lines, recorded, strict=True) if not entry.span.file}
        for new in listed_skills(self._files):
            file = new.span.file
            if (file in renamed or self._is_new(file, omitted)) and others.isdisjoint(_names_of(self._files, file)):
                earlier = (n for n, entry in enumerate(today, 1) if _is_listed_before(entry.span.file, file))
                today.insert(max(earlier, default=0), new)
        layout.change_list(recorded, today, "\n")

    def change_sub_agents(self, text: str, omitted: list[Span], layout: Layout) -> None:
        recorded = [
            self._recorded("description", line["head"], line["text"].rstrip(), f" (Tools: {line['tools']})")
            for line in agent_entries(text)
        ]
        today = [entry for entry in recorded if not self._is_deleted(entry.span.file)]
        for new in listed_sub_agents(self._files):
            if self._is_new(new.span.file, omitted) and all(entry.span.head != new.span.head for entry in today):
                name = _sort_key(new.span.head.removesuffix(": "))
                earlier = (n for n, each in enumerate(today, 1) if _sort_key(each.span.head.removesuffix(": ")) < name)
                today.insert(max(earlier, default=0), new)
        layout.change_list(recorded, today, "\n")

    def _recorded(self, form: SpanForm, head: str, text: str, tail: str = "") -> Entry:
        """An entry that comes from no file, such as a built-in skill's, gets a span that names none."""
        return Entry(self._spans.get((form, head, text)) or Span(file="", place="message", head=head, text=text), tail)

    def _is_new(self, file: str, omitted: list[Span]) -> bool:
        return file not in self._listed and all(span.file != file for span in omitted)

    def _is_deleted(self, file: str) -> bool:
        return is_in_project(file) and self._files.stamp(file) is None

    def _has_left_skills(self, span: Span, omitted: list[Span]) -> bool:
        """Whether a recorded skill is deleted, hidden from the model, or listed under another name."""
        if not is_in_project(span.file):
            return False
        if self._is_deleted(span.file) or is_unlisted(self._files.read(span.file) or ""):
            return True
        # Another version of the program may begin the same file's line differently.
        unchanged = ["", span.head, *(each.head for each in omitted if each.file == span.file)]
        return _skill_head(self._files, span.file) not in unchanged


def listed_skills(files: SourceFiles) -> Iterator[Entry]:
    """Yield an entry for each of the project's skills and commands that Claude Code lists by default."""
    for pattern in SKILL_FILES:
        for file in files.matching(pattern):
            if head := _skill_head(files, file):
                yield Entry.added(file, "listing", head)


def listed_sub_agents(files: SourceFiles) -> Iterator[Entry]:
    """Yield an entry for each of the project's sub-agents whose line can be told."""
    for file in files.sub_agent_files():
        source = files.read(file) or ""
        with suppress(CannotPatch):
            name, tools = field_of(source, "name"), listed_tools(source)
            if name and tools and field_of(source, "description"):
                yield Entry.added(file, "description", f"- {name}: ", f" (Tools: {tools})")


def _skill_head(files: SourceFiles, file: str) -> str:
    """How a skill's line begins. Empty if it has none, or if that cannot be told."""
    source, names = files.read(file), _names_of(files, file)
    if not source or not names or is_unlisted(source) or is_conditional(source):
        return ""
    if files.skill_named(names[0]) != file:  # another of that name hides it
        return ""
    return f"- {names[0]}: " if len(names) == 1 else f"- {names[0]} ({names[1]}): "


def _names_of(files: SourceFiles, file: str) -> list[str]:
    """The name by which a skill is called, and the one in its frontmatter if that is another."""
    name = _skill_name(file)
    try:
        declared = field_of(files.read(file) or "", "name")
    except CannotPatch:
        return []
    return [name, declared] if file.endswith("/SKILL.md") and declared not in ("", name) else [name]


def _skill_name(file: str) -> str:
    path = PurePosixPath(file)
    return path.parent.name if path.name == "SKILL.md" else ":".join(path.with_suffix("").parts[2:])


def _is_listed_before(listed: str, file: str) -> bool:
    """The user's own skills come first, then the project's, then its commands, and last those of no file."""
    if not is_in_project(listed):
        return bool(listed)
    first, second = ((not each.endswith("/SKILL.md"), _sort_key(_skill_name(each))) for each in (listed, file))
    return first < second


def _sort_key(name: str) -> str:
    return name.casefold().translate(_MARKS_FIRST)
