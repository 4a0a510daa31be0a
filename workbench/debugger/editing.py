"""Operations that change the past. Each makes a new branch, returns it, and runs nothing.

Whatever a person types passes through here, so this is where a pasted key is masked.
"""

from collections.abc import Sequence
from typing import Any

from workbench.debugger.agent import AgentOperations
from workbench.debugger.core import BranchRef, CallRef, StepRef
from workbench.errors import InputError
from workbench.session import edits
from workbench.session.steps import Content, Fork, Reply, Step, User
from workbench.session.tree import Branch
from workbench.util.json_fields import Json


class EditOperations(AgentOperations):
    def edit_result(
        self, call: CallRef, result: Content, *, is_error: bool = False, branch: BranchRef = None
    ) -> Branch:
        """Replace a call's result or, where it has none, answer it by hand."""
        if not isinstance(result, str | list):
            raise InputError(f"A result is a string or content blocks, not {type(result).__name__}. Use json.dumps.")
        chosen = self._begin_edit(branch)
        invocation = self._get_call(chosen, call)
        masked = self.agent.without_credentials(result)
        return self._branch_of(edits.edit_result(self.session, chosen, invocation, masked, is_error=is_error))

    def inject_fault(self, call: CallRef, fault: str, *, branch: BranchRef = None) -> Branch:
        """Make a call go wrong in one of the ways of `faults`."""
        from workbench.lab.faults import inject

        if fault not in self.faults:
            raise InputError(f"There is no fault named {fault!r}. There are: {', '.join(self.faults)}.")
        chosen = self._begin_edit(branch)
        return self._branch_of(inject(self.session, chosen, self._get_call(chosen, call), fault))

    @property
    def faults(self) -> dict[str, str]:
        """The name of each fault, with what it makes a call do."""
        from workbench.lab.faults import FAULTS

        return {name: fault.summary for name, fault in FAULTS.items()}

    def edit_arguments(self, call: CallRef, arguments: Any, *, tell: bool = False, branch: BranchRef = None) -> Branch:
        """Replace a call's arguments. The model takes the call for its own, unless `tell` adds a note."""
        chosen = self._begin_edit(branch)
        invocation = self._get_call(chosen, call)
        masked = self.agent.without_credentials(arguments)
        return self._branch_of(edits.edit_arguments(self.session, chosen, invocation.call, masked, tell=tell))

    def edit_text(self, step: StepRef, text: str, *, branch: BranchRef = None) -> Branch:
        """Replace the text of a user message or of a reply."""
        chosen = self._begin_edit(branch)
        old = self._get_step(chosen, step)
        masked = self.agent.without_credentials(text)
        if isinstance(old, User):
            return self._branch_of(edits.edit_message(self.session, chosen, old, masked))
        if isinstance(old, Reply):
            return self._branch_of(edits.edit_reply_text(self.session, chosen, old, masked))
        raise InputError(f"Step {old.number} is a tool's result. Edit it as a result, not as text.")

    def write_reply(self, text: str, calls: Sequence[tuple[str, Json]] = (), *, branch: BranchRef = None) -> Branch:
        """Take the model's next turn yourself. Each of `calls` is a tool's name and its arguments."""
        chosen = self._begin_edit(branch)
        mask = self.agent.without_credentials
        masked_calls = [(mask(name), mask(arguments)) for name, arguments in calls]
        return self._branch_of(edits.write_reply(self.session, chosen, mask(text), masked_calls))

    def next_speaker(self, *, branch: BranchRef = None) -> str:
        """The name of the agent whose model speaks next. Raises an `InputError` if it is not a model's turn."""
        chosen = self.get_branch(branch)
        return chosen.history.agent_in(edits.next_reply_scope(chosen))

    def edit_system_prompt(self, text: str, block: int = -1, *, branch: BranchRef = None) -> None:
        """Replace a block of an attached program's prompt, in the held request and in every later one that has it."""
        if not self.program:
            raise InputError("The prompt of this agent is a file. Edit that, and the next request has it.")
        self.program.edit_system_prompt(self.get_branch(branch), self.agent.without_credentials(text), block)

    def fork(self, after: StepRef, *, branch: BranchRef = None) -> Branch:
        """Rewind to a step. Going on from there reuses what the old branch already answered."""
        chosen = self._begin_edit(branch)
        step = self._get_step(chosen, after)
        return edits.fork(self.session, chosen, step.id, Fork(label=f"from step {step.number}"))

    def shorten(self, *, branch: BranchRef = None) -> Branch:
        """Fork with the oldest results sent shortened, to fit the context window. The session keeps them whole."""
        return edits.shorten_oldest_results(self.session, self._begin_edit(branch))

    def _begin_edit(self, branch: BranchRef) -> Branch:
        self.require_idle()
        self.make_writable()
        return self.get_branch(branch)

    def _branch_of(self, step: Step) -> Branch:
        return self.session.branch_of(step.id)
