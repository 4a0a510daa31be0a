"""How the panes show that text came from a file, and what the model did before in place of a new call."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from workbench.analysis.diff import DiffEntry
from workbench.session.known_tools import essential_arguments
from workbench.session.spans import Span
from workbench.session.spend import compact, estimate_tokens
from workbench.session.steps import Call
from workbench.tui.labels import brief_arguments, joined
from workbench.tui.lines.blocks import (
    BLANK,
    Block,
    Section,
    StyledText,
    StyledTexts,
    heading,
    line,
    long_text,
    paragraph,
)
from workbench.tui.theme import ACCENT, BAD, MUTED, STRONG, TOOL, WARN, link
from workbench.util.text import one_line

if TYPE_CHECKING:
    from workbench.sources.overview import SourceUse

_STEPS_NAMED = 3
_FILES_NAMED = 5


def place_of(span: Span) -> str:
    return one_line(f"{span.file}:{span.line}", 200)


def source_link(span: Span) -> StyledText:
    """A span's file and line, which a click opens."""
    return place_of(span), ACCENT + link("open_source", span.file, span.line)


def source_lines(spans: Sequence[Span], margin: StyledTexts) -> list[Block]:
    """A line for each file in a step."""
    by_place = {place_of(span): span for span in spans}
    names = [source_link(span) for span in by_place.values()]
    if len(names) > _FILES_NAMED:
        names[_FILES_NAMED - 1 :] = [(f"and {len(names) - _FILES_NAMED + 1} more", MUTED)]
    return [line(("↳ ", MUTED), name, margin=margin) for name in names]


def text_by_source(title: str, text: str, sent: Sequence[tuple[Span, str]]) -> Iterator[Section]:
    """Show a text with each stretch that came from a file under that file's name. `sent` has each span's text."""
    found = [(text.find(span.head + stretch), span, stretch) for span, stretch in sent if stretch]
    done = 0
    for position, span, stretch in sorted(found, key=lambda each: each[0]):
        start = position + len(span.head)
        if position < 0 or start < done:
            continue
        if text[done:start].strip():
            yield from ([heading(title)], long_text(text[done:start].strip("\n")))
        yield from ([heading("from", source_link(span))], long_text(stretch.strip("\n")))
        done = start + len(stretch)
    if not done:
        yield from ([heading(title)], long_text(text))
    elif text[done:].strip():
        yield from ([heading(title)], long_text(text[done:].strip("\n")))


def kind_of(file: str, spans: Sequence[Span]) -> str:
    """What a file is to its program, in a word."""
    path = PurePosixPath(file)
    if "skills" in path.parts:
        return "skill" if path.name == "SKILL.md" else "skill's file"
    if ".claude/agents/" in file:
        return "sub-agent"
    if ".claude/commands/" in file:
        return "command"
    places = {span.place for span in spans}
    if "prompt" in places:
        return "prompt"
    return "tool description" if "tool" in places else "instructions"


def source_entry(use: "SourceUse") -> Section:
    """One of another program's files, in the Skills tab."""
    path, kind = PurePosixPath(use.file), kind_of(use.file, use.spans)
    name = path.parent.name if kind == "skill" else path.name
    description = next((span.text for span in use.spans if span.form in ("listing", "description")), "")
    facts: list[StyledText] = [(one_line(f"{use.file}:{use.line}", 200), MUTED)]
    if use.spans:
        size = max(len(span.text.encode()) for span in use.spans)
        steps = ", ".join(map(str, use.loaded_at[-_STEPS_NAMED:]))
        facts.append((f"~{compact(estimate_tokens(size))} tokens", MUTED))
        facts.append((f"sent at step {steps}" if steps else "only listed", MUTED))
    blocks = [line((one_line(name), STRONG), right=joined([("changed" if use.changed else "", WARN), (kind, ACCENT)]))]
    if description:
        blocks.append(line(one_line(description)))
    blocks.append(paragraph(*joined(facts)))
    if use.warning:
        blocks.append(paragraph((use.warning, BAD)))
    return [*blocks, BLANK]


def decision_summary(entry: DiffEntry) -> StyledTexts:
    """A recorded call or answer, on one line."""
    if entry.invocation is None:
        return [("answered ", MUTED), one_line(entry.text)]
    return call_summary(entry.invocation.call)


def call_summary(call: Call) -> StyledTexts:
    return [(one_line(call.name), TOOL), " ", brief_arguments(essential_arguments(call.name, call.input, {}))]
