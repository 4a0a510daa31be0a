"""Operations about the files that a run's text came from, and about the decision at which a rerun ends."""

from typing import TYPE_CHECKING

from workbench.analysis.diff import DiffEntry
from workbench.debugger.core import BranchRef
from workbench.debugger.inspection import InspectOperations
from workbench.errors import InputError
from workbench.session.history import ToolInvocation
from workbench.session.steps import Step

if TYPE_CHECKING:
    from workbench.session.spans import Span
    from workbench.sources.overview import SourceUse


class SourceOperations(InspectOperations):
    def known_spans(self, step: Step) -> "tuple[Span, ...]":
        """Like `spans`, but with only those that have been found so far, so that it never waits."""
        spans = self.session.spans.get(step.id, ())
        if not any(span.added for span in spans):
            return spans
        sent = {splice.key for splice in self.session.branch.history.spec(step.scope).splices}
        return tuple(span for span in spans if not span.added or span.key in sent)

    def source_uses(self, *, branch: BranchRef = None) -> list["SourceUse"]:
        """Another program's skills, instructions and prompts, as far as `find_spans` has come."""
        from workbench.sources.overview import source_uses

        chosen = self.get_branch(branch)
        texts = self._loop.preview(chosen).policy.sources
        return source_uses(self.session, chosen.history, texts, self._runtime.source_files)

    def require_source_file(self, file: str) -> None:
        """Raise an error unless a span's file may be opened. A session can name any path."""
        if self._runtime.source_files.read(file) is None:
            raise InputError(f"{file} is not a text file in {self.folder} or in your own skill folders.")

    def recorded_decision(self, waiting: ToolInvocation, *, branch: BranchRef = None) -> DiffEntry | None:
        """What the model did in place of a waiting call on the branch that this one left: a call, or an answer."""
        if self.branch_left(branch=branch) is None:
            return None
        rows = self.diff(right=self.get_branch(branch)).rows
        position = next((n for n, row in enumerate(rows) if row.right and row.right.invocation is waiting), None)
        if position is None:
            return None
        if rows[position].left:
            return rows[position].left
        # The old branch did something of another kind here, which the diff lists on a row of its own.
        last_paired = max((n for n, row in enumerate(rows[:position]) if row.left and row.right), default=-1)
        unpaired = (row.left for row in rows[last_paired + 1 :] if row.left and not row.right)
        return next((entry for entry in unpaired if entry.kind in ("call", "answer")), None)
