"""The files that Claude Code left out of a list although they were there, as a setting can make it do.

They are noted with the list's spans, since after a later edit, or in another checkout, a file's date says nothing.
"""

from collections.abc import Iterator

from workbench.session.spans import Span, SpanForm
from workbench.sources.catalogues import listed_skills, listed_sub_agents
from workbench.sources.files import SourceFiles
from workbench.sources.instructions import instruction_files
from workbench.sources.wrappers import agent_entries, skill_entries


def omitted_spans(files: SourceFiles, text: str, spans: list[Span], recorded_at: float) -> Iterator[Span]:
    """Yield a span for each older file that the lists in `text` lack. `spans` are those of `text`."""
    expected: list[tuple[str, SpanForm, str]] = []
    if any(skill_entries(text)):
        expected += [(entry.span.file, "listing", entry.span.head) for entry in listed_skills(files)]
    if any(agent_entries(text)):
        expected += [(entry.span.file, "description", entry.span.head) for entry in listed_sub_agents(files)]
    if instructions := [span for span in spans if span.form == "instructions"]:
        sent = {span.file for span in instructions}
        expected += [(file, "instructions", "") for file in instruction_files(files, instructions) if file not in sent]
    listed = {(span.file, span.form, span.head) for span in spans}
    for file, form, head in expected:
        if (file, form, head) not in listed and not files.touched_since(file, recorded_at):
            yield Span(file=file, place="message", form=form, head=head, text="", added=True, omitted=True)
