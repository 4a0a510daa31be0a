"""Every operation of the workbench, with typed results. The commands, the screen and the Python API all use it."""

from workbench.debugger.editing import EditOperations
from workbench.debugger.fixing import FixOperations
from workbench.debugger.observer import DebuggerObserver
from workbench.debugger.results import CallResult, RunResult
from workbench.debugger.sandbox import SandboxOperations
from workbench.debugger.sources import SourceOperations

__all__ = ["CallResult", "Debugger", "DebuggerObserver", "RunResult"]


class Debugger(EditOperations, SourceOperations, FixOperations, SandboxOperations):
    """One session, and the agent that goes on with it.

        async with Debugger("my-agent") as debugger:
            run = await debugger.send("Where is order ORD-1042?")
            edited = debugger.edit_result(run.calls[0].id, "It is lost.")
            print((await debugger.run(branch=edited)).answer)

    An operation takes the `branch` that it acts on, as a `Branch` or by its number. Without one it takes the
    session's current branch, which is the one last run, made by an edit or switched to.
    """
