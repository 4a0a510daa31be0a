"""Finding spans by the wrappers that Claude Code and the Agent SDK put around a file's text.

A wrapper names the file, so these are found even if the file has changed since.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from workbench.session.spans import Span, SpanForm, SpanPlace
from workbench.session.wrappers import INSTRUCTIONS_HEADING, SKILL_OPENING
from workbench.sources.files import SourceFiles
from workbench.sources.forms import ARGUMENTS_HEADING, field_of, header_of, lines_of, render
from workbench.sources.frontmatter import declares_other_tools, is_unlisted
from workbench.sources.templates import CannotPatch, find_filled

_SKILL = re.compile(rf"^{SKILL_OPENING}([^\n]+)\n\n", re.MULTILINE)
_END_OF_REPEATED_SKILL = re.compile(
    r"\n\n---\n\n### Skill: |\n</system-reminder>"
    r"|\n\n(The following (deferred tools|skills) are|Available agent types|# Environment\n|Today's date is)"
)
_SKILL_LIST = re.compile(r"skills are available[^\n]*\n\n(?=- )")
_AGENT_LIST = re.compile(r"Available agent types[^\n]*\n(?=- )")
# An entry of either list. A skill's is one line, and may have no description; a sub-agent's may have paragraphs.
_SKILL_ENTRY = re.compile(r"(?P<head>- (?P<name>[^\s(]+?)(?: \([^)\n]*\))?: )(?P<text>.*)\n?|- .*\n?")
_AGENT_ENTRY = re.compile(
    r"(?P<head>- (?P<name>[^\n]+?): )(?P<text>.*?) \(Tools: (?P<tools>[^\n]*)\)(?:\n|\Z)", re.DOTALL
)
_COMMENT_AT_LINE_START = re.compile(r"^[ \t]*<!--.*?-->", re.DOTALL | re.MULTILINE)
_END_OF_SUB_AGENT = re.compile(r"\n\n(Messages from the agent that|Notes:\n- )")


def named_span(
    files: SourceFiles,
    path: str,
    place: SpanPlace,
    form: SpanForm,
    head: str,
    text: str,
    arguments: tuple[str, ...] = (),
) -> Span:
    """Make the span of a stretch whose file is known. If the file no longer gives it, its old text is inferred."""
    file = files.name_of(path)
    today = files.read(file) or ""
    plain_text = text.replace("\r\n", "\n")  # as `today` is
    inferred = not _gives(today, form, arguments, plain_text)
    source = _inferred_source(today, form, arguments, plain_text) if inferred else today
    line, last_line = lines_of(form, source)
    return Span(
        file=file,
        place=place,
        form=form,
        head=head,
        text=text,
        source=source,
        arguments=arguments,
        inferred=inferred,
        line=line,
        last_line=last_line,
    )


def _gives(source: str, form: SpanForm, arguments: tuple[str, ...], text: str) -> bool:
    try:
        rendered = render(form, source, arguments)
    except CannotPatch:
        return False
    if form == "listing" and is_unlisted(source):
        return False
    if form == "description" and arguments and declares_other_tools(source, listed=arguments[0]):
        return False
    if rendered.strip() == text.strip():
        return True
    if form == "instructions":  # which of these comments are dropped depends on the markdown around them
        return _COMMENT_AT_LINE_START.sub("", rendered).split() == _COMMENT_AT_LINE_START.sub("", text).split()
    if form == "listing":
        return text.endswith("…") and rendered.startswith(text[:-1])
    filled = find_filled(text, rendered) if form == "skill" else None
    if filled is None or text[: filled.start].strip() or text[filled.end :].strip():
        return False
    return all(name.startswith(("!`", "${CLAUDE_")) or set(values) == {name} for name, values in filled.values.items())


def _inferred_source(today: str, form: SpanForm, arguments: tuple[str, ...], text: str) -> str:
    if form in ("listing", "description"):
        blank_lines = "\n" * max(0, lines_of(form, today)[0] - 2)
        tools = ""
        if arguments and declares_other_tools(today, listed=arguments[0]):
            tools = f"tools: {json.dumps(arguments[0])}\n"
        return f"---\n{blank_lines}description: {json.dumps(text, ensure_ascii=False)}\n{tools}---\n"
    if form == "numbered":
        return "\n" * (int(arguments[0]) - 1) + re.sub(r"^ *\d+[\t→]", "", text, flags=re.MULTILINE)
    if form == "skill" and arguments[1]:
        body = text.removesuffix(ARGUMENTS_HEADING + arguments[1])
        text = text.replace(arguments[1], "$ARGUMENTS") if body == text else body
    return text if form == "file" else header_of(today) + text


def wrapped_spans(
    files: SourceFiles, text: str, place: SpanPlace, skill_arguments: dict[str, str], loaded: Iterable[Span] = ()
) -> Iterator[Span]:
    """Yield the spans in one text.

    `skill_arguments` has what each skill was last called with, by its name. `loaded` has the spans of earlier loads.
    """
    if "Contents of /" in text and (place != "result" or "<system-reminder>" in text):
        yield from _instruction_files(files, text, place)
    if place == "result":
        return
    for heading in _SKILL.finditer(text):
        # After a compaction a skill is repeated amid other text, and nothing marks its end. Its load shows that.
        repeated = [span for span in loaded if text.startswith(f"{span.head}{span.text}\n\n", heading.start())]
        if repeated and heading.start():
            yield max(repeated, key=lambda span: len(span.text))
            continue
        end = _END_OF_REPEATED_SKILL.search(text, heading.end()) if heading.start() else None
        body = text[heading.end() : end.start() if end else len(text)]
        given = skill_arguments.get(heading[1].rpartition("/")[2], "")
        arguments = (heading[1], given, str(files.folder))
        yield named_span(files, f"{heading[1]}/SKILL.md", place, "skill", heading[0], body, arguments)
    for entry in skill_entries(text):
        if file := files.skill_named(entry["name"] or ""):
            yield named_span(files, file, place, "listing", entry["head"], entry["text"].rstrip())
    for entry in agent_entries(text):
        if file := _sub_agent_named(files, entry["name"]):
            description = entry["text"].rstrip()
            yield named_span(files, file, place, "description", entry["head"], description, (entry["tools"],))


def _instruction_files(files: SourceFiles, text: str, place: SpanPlace) -> Iterator[Span]:
    headings = list(INSTRUCTIONS_HEADING.finditer(text))
    for position, heading in enumerate(headings, 1):
        end = headings[position].start() if position < len(headings) else len(text)
        body = text[heading.end() : end].partition("\n</system-reminder>")[0]
        indent = body[: len(body) - len(body.lstrip())]
        yield named_span(files, heading[1], place, "instructions", heading[0] + indent, body.strip())


def skill_entries(text: str) -> Iterator[re.Match[str]]:
    """Yield the lines of each list of skills. The groups of one that has no description are None."""
    return _entries(_SKILL_LIST, _SKILL_ENTRY, text)


def agent_entries(text: str) -> Iterator[re.Match[str]]:
    return _entries(_AGENT_LIST, _AGENT_ENTRY, text)


def holds_list(text: str) -> bool:
    """Whether a text lists skills, sub-agents or instruction files."""
    return any(phrase in text for phrase in ("skills are available", "Available agent types", "Contents of /"))


def _entries(heading: re.Pattern[str], entry_pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Yield the entries of each list with this heading."""
    for found in heading.finditer(text):
        position = found.end()
        while entry := entry_pattern.match(text, position):
            position = entry.end()
            yield entry


def _sub_agent_named(files: SourceFiles, name: str) -> str | None:
    for file in files.sub_agent_files():
        with suppress(CannotPatch):
            if field_of(files.read(file) or "", "name") == name:
                return file
    return None


def sub_agent_span(files: SourceFiles, text: str, name: str) -> Span | None:
    """The span of a sub-agent's file in a block of its prompt. The file is known by `name`, or else by its text."""
    end = _END_OF_SUB_AGENT.search(text)
    if end is None:
        return None
    body = text[: end.start()]
    file = _sub_agent_named(files, name) if name else None
    if file is None:
        file = next((each for each in files.sub_agent_files() if _has_body(files, each, body)), None)
    return named_span(files, file, "prompt", "body", "", body) if file else None


def _has_body(files: SourceFiles, file: str, body: str) -> bool:
    return render("body", files.read(file) or "") == body.replace("\r\n", "\n")


def command_span(files: SourceFiles, text: str, name: str, given: str) -> Span | None:
    """The span of a file in `.claude/commands`, whose text follows its call with no heading."""
    file = files.skill_named(name)
    if file is None or file.endswith("/SKILL.md") or text.startswith("<"):
        return None
    return named_span(files, file, "message", "skill", "", text, ("", given, str(files.folder)))
