"""How a debugger reports work in progress. It never prints."""

from typing import TYPE_CHECKING

from workbench.session.steps import Step

if TYPE_CHECKING:
    from workbench.loop.actions import Action


class DebuggerObserver:
    """Override the methods that you need. All are called on the event loop."""

    def on_step(self, step: Step) -> None:
        """A step has been saved, on any branch."""

    def on_switch(self) -> None:
        """The session's current branch is now another one."""

    def on_action(self, action: "Action") -> None:
        """Our own loop has begun this action."""

    def on_delta(self, kind: str, text: str, /) -> None:
        """More of a reply has arrived. `kind` is "text" or "thinking", or "tool_use" with the tool's name."""

    def on_retry(self, message: str) -> None:
        """A model call or a tool call has failed, and will be tried again. An experiment ends a wait with no text."""

    def on_reload(self, changed: list[str]) -> None:
        """The agent has been read again. `changed` lists the files that differ, and may be empty."""

    def on_notice(self, message: str) -> None:
        """Something has happened under `attach` that the user should know."""

    def on_program_change(self) -> None:
        """An attached program's status has changed: something was held or released, or a replay diverged."""

    def on_program_output(self, text: str) -> None:
        """An attached program has printed this."""

    def on_program_exit(self, status: int) -> None:
        """An attached program has ended. A signal gives 128 plus its number."""
