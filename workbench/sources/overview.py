"""The files that a run's text came from, each with how it was used and how it stands today."""

from collections import defaultdict
from dataclasses import dataclass

from workbench.session.history import History
from workbench.session.spans import Span
from workbench.session.tree import Session
from workbench.sources.files import SourceFiles
from workbench.sources.layout import unsent_files, unsent_warning
from workbench.sources.splicing import SourceTexts, splice_for


@dataclass(frozen=True)
class SourceUse:
    """One file of another program's agent."""

    file: str
    spans: tuple[Span, ...] = ()  # none for a file that the recording lacks
    loaded_at: tuple[int, ...] = ()  # the numbers of the steps at which more than its line in a list was sent
    changed: bool = False  # since it was last sent on this branch
    warning: str = ""  # why a rerun does not send its current text

    @property
    def line(self) -> int:
        """Where the most of it that was sent begins."""
        return max(self.spans, key=lambda span: len(span.text)).line if self.spans else 1


def source_uses(session: Session, history: History, texts: SourceTexts, files: SourceFiles) -> list[SourceUse]:
    """List the files of a branch's spans in the order of their first use, and then those that it lacks."""
    spans: defaultdict[str, dict[Span, None]] = defaultdict(dict)  # an ordered set for each file
    numbers: defaultdict[str, dict[int, None]] = defaultdict(dict)
    for step in history.steps:
        for span in session.spans.get(step.id, ()):
            if span.added and span.key not in texts.slots:  # it has gone again
                continue
            spans[span.file][span] = None
            if span.form not in ("listing", "description"):
                numbers[span.file][step.number or 1] = None

    sent = {splice.key: splice.new for setup in history.setups.values() for splice in setup.spec.splices}
    uses = []
    for file, spans_of_file in spans.items():
        changed, warning = False, ""
        for span in spans_of_file:
            splice = splice_for(span, texts)
            today = splice.new if splice else span.text
            changed = changed or today != sent.get(span.key, span.text)
            if splice and splice.problem:
                warning = splice.problem
        if not files.allows(file):
            warning = outside_warning(file, session, files)
        uses.append(SourceUse(file, tuple(spans_of_file), tuple(numbers[file]), changed, warning))
    return uses + [SourceUse(file, warning=unsent_warning(file, session)) for file in unsent_files(session, files)]


def outside_warning(file: str, session: Session, files: SourceFiles) -> str:
    """For a source that may not be read. The user's own instructions are in every run, so only an edit is named."""
    if not files.is_users_own(file):
        return f"{file} is outside {files.folder}, so its recorded text is sent. --agent names the project."
    first_step = session.steps[session.steps_by_span[session.source_files[file]][0]]
    if files.changed_since(file, first_step.at):
        return f"{file} has changed, and its recorded text is sent. Record the run again to use the new text."
    return ""
