"""Which files Claude Code would send today that a recording lacks, and which it would no longer send."""

from workbench.session.spans import Span
from workbench.session.steps import Step
from workbench.session.tree import Session
from workbench.sources.catalogues import SKILL_FILES, Catalogues
from workbench.sources.entries import Layout
from workbench.sources.files import SourceFiles, is_in_project
from workbench.sources.finder import SpanFinder
from workbench.sources.frontmatter import is_conditional, is_unlisted
from workbench.sources.instructions import MAIN_FILES, RULE_FILES, Instructions
from workbench.sources.wrappers import agent_entries, skill_entries

_LISTED_FORMS = ("listing", "description", "instructions")
_SENT_FILES = (*MAIN_FILES, RULE_FILES, *SKILL_FILES, ".claude/agents/**/*.md")


def read_layout(session: Session, files: SourceFiles) -> Layout:
    """Compare the session's lists with today's files. Each new entry gets a span in the steps that hold its list."""
    layout = Layout()
    lists = SpanFinder.of(session, files).lists
    if not lists or not _loads_project(session):
        return layout
    spans = [span for span in session.steps_by_span if not span.added]
    catalogues = Catalogues(files, spans)
    # A later list of the same kind is a copy, or holds only what was new.
    if skills := next((each for each in lists if any(skill_entries(each.text))), None):
        catalogues.change_skills(skills.text, _omitted_at(session, skills.step), layout)
    if sub_agents := next((each for each in lists if any(agent_entries(each.text))), None):
        catalogues.change_sub_agents(sub_agents.text, _omitted_at(session, sub_agents.step), layout)
    for step, _ in lists:
        first = [span for span in session.spans.get(step.id, ()) if span.form == "instructions" and not span.added]
        if first:
            later = {span.file for span in spans if span.form == "instructions"}
            Instructions(files, first, _omitted_at(session, step), later).change(layout)
            break

    for step, text in lists if layout.added else ():
        known = session.spans.get(step.id, ())
        new = tuple(span for span in layout.added if span not in known and layout.slots[span.key].anchor in text)
        if new:
            session.add_spans(step.id, known + new)
    return layout


def _omitted_at(session: Session, step: Step) -> list[Span]:
    return [span for span in session.spans.get(step.id, ()) if span.omitted]


def _loads_project(session: Session) -> bool:
    """The program may have been told to load none of the project's files."""
    return any(span.form in _LISTED_FORMS and is_in_project(span.file) for span in session.steps_by_span)


def unsent_files(session: Session, files: SourceFiles) -> list[str]:
    """Return the project's files that Claude Code may send today, and that a rerun has no place for.

    The session's spans must have been found.
    """
    if session.external is None or not {"Skill", "Agent", "Task"} & session.external.tools_by_name.keys():
        return []
    if not any(span.form in _LISTED_FORMS for span in session.steps_by_span):
        return []
    placed = {span.file for span in read_layout(session, files).added}
    placed |= {span.file for span in session.steps_by_span if not span.added}
    found = []
    for pattern in _SENT_FILES:
        for file in files.matching(pattern):
            text = "" if file in placed else files.read(file) or ""
            if text.strip() and not is_unlisted(text) and not is_conditional(text):
                found.append(file)
    return found


def unsent_warning(file: str, session: Session) -> str:
    if any(span.omitted and span.file == file for spans in session.spans.values() for span in spans):
        return f"{file} is not sent: Claude Code left it out of this run, as a setting can make it do."
    return f"{file} is not in the recorded requests, so it is not sent. Record the run again to include it."
