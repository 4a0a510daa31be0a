"""Running the calls of one version of the Python tools, each in a process of the run that makes it."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from weakref import WeakSet

import msgspec

from workbench.agent.folder import Agent
from workbench.agent.interpreter import Interpreter
from workbench.errors import InputError
from workbench.session.effects import answered_calls, notes_on
from workbench.session.history import ToolInvocation
from workbench.session.spec import Tool
from workbench.session.steps import Call, SandboxFile, call_key
from workbench.toolbox.attached_files import attached_files, pack_attached
from workbench.toolbox.folder_copy import pack_tests
from workbench.toolbox.outputs import NOT_DONE_HERE, STATE_LOST, ToolFailure, ToolOutput, timed_out
from workbench.toolbox.process import WorkerDied, WorkerProcess
from workbench.toolbox.provider import CallContext
from workbench.toolbox.sandbox import Sandbox, SandboxFactory
from workbench.toolbox.scripts import is_script, scripts_run_by, skill_file_stamps
from workbench.toolbox.shell_tools import is_shell_tool
from workbench.toolbox.versions import ProjectModules
from workbench.toolbox.workers import BranchPools, WorkerFactory
from workbench.util.json_fields import Json

FUNCTION_SECONDS = 60
_Exchange = Callable[[WorkerProcess], Awaitable[ToolOutput]]


class PythonCalls:
    """Chooses the process for each call: the run's sandbox, or one of its unconfined workers."""

    def __init__(
        self,
        agent: Agent,
        python: Interpreter,
        sources: dict[str, str],
        factory: WorkerFactory,
        modules: ProjectModules,
    ) -> None:
        self.agent = agent  # the toolbox replaces it at each reload
        self._python = python
        self._sources = sources
        self._factory = factory
        self.sandboxes = SandboxFactory(python.path)
        self._modules = modules
        self._in_use: WeakSet[Sandbox | BranchPools] = WeakSet()

    async def call(self, tool: Tool, arguments: Json, context: CallContext, *, dry_run: bool = False) -> ToolOutput:
        """Run a tool, or its dry run. A crash or a timeout comes back as a failure."""
        exchange = partial(self._run_tool, tool=tool, arguments=arguments, call_id=context.call_id, dry_run=dry_run)
        write = call_key(tool.name, arguments) if tool.writes and not dry_run else None
        if not tool.sandbox:
            return await self._unconfined(tool.name, exchange, context, write)
        output = await self._confined(tool.name, exchange, context, write)
        if is_shell_tool(tool) and "command" in arguments:
            scripts = [path for path in skill_file_stamps(self.agent) if is_script(path)]
            output.ran_files = output.ran_files | scripts_run_by(arguments["command"], self.agent.folder, scripts)
        return output

    async def call_function(self, path: str, name: str, argument: Json, context: CallContext) -> ToolOutput:
        """Call a function of a file in the folder, in the process that holds the run's state."""
        fields = {"path": path, "name": name, "argument": argument}
        exchange = partial(self._ask, kind="function", fields=fields, name=name, seconds=FUNCTION_SECONDS)
        if not any(tool.sandbox for tool in context.spec.tools):
            return await self._unconfined(name, exchange, context, None)

        async def add_tests_and_exchange(worker: WorkerProcess) -> ToolOutput:
            await worker.ask("add_files", FUNCTION_SECONDS, archive=await asyncio.to_thread(pack_tests, self.agent))
            return await exchange(worker)

        return await self._confined(name, add_tests_and_exchange, context, None)

    async def _unconfined(
        self, name: str, exchange: _Exchange, context: CallContext, write: bytes | None
    ) -> ToolOutput:
        writes = _writes_so_far(context)
        pools = context.state.processes((self, BranchPools), lambda: BranchPools(self._factory))
        self._in_use.add(pools)
        pool = pools.pool_for(Counter(each.call.key for each in writes))
        done: Counter[bytes] = Counter()

        def note_writes_and_exchange(worker: WorkerProcess) -> Awaitable[ToolOutput]:
            done.update(pool.writes)  # only now, since a call that had its turn before this one may have lost them
            return exchange(worker)

        output = await self._with_worker(name, pool.worker(write), note_writes_and_exchange)
        context.state.note_opened(output.opened)
        if write is not None:
            self._factory.forget_imports()
        if not writes:
            return output
        held, missing = [], []
        for each in writes:  # they are counted, since a path may have the same write twice
            if done[each.call.key]:
                done[each.call.key] -= 1
                held.append(each.call)
            else:
                missing.append(each.call)
        output.state_notes = notes_on(missing, NOT_DONE_HERE)
        if output.lost:
            output.state_notes += notes_on(held, STATE_LOST)
        return output

    async def _confined(self, name: str, exchange: _Exchange, context: CallContext, write: bytes | None) -> ToolOutput:
        tools = context.spec.tools_by_name
        has_own_tools = any(tool.sandbox and not is_shell_tool(tool) for tool in context.spec.tools)
        sandbox = context.state.processes((self, Sandbox), Sandbox)
        self._in_use.add(sandbox)

        attached = {} if context.spec.name else attached_files(context.history)  # a sub-agent gets only its task

        async def start() -> WorkerProcess:
            archive = await asyncio.to_thread(pack_attached, attached) if attached else ""
            worker = await self.sandboxes.start(self.agent, self._sources if has_own_tools else {})
            if archive:
                await worker.ask("add_files", FUNCTION_SECONDS, archive=archive)
            return worker

        async def redo(worker: WorkerProcess, call: Call) -> ToolOutput:
            return await self._run_tool(worker, tools[call.name], call.input, call.id)

        writes = _writes_so_far(context)
        inside = [each for each in writes if tools[each.call.name].sandbox]
        outside = [each.call for each in writes if not tools[each.call.name].sandbox]
        agent = self.agent
        settings = agent.settings.sandbox_memory, agent.settings.mask_secrets
        basis = context.history, has_own_tools, settings, agent.skills, skill_file_stamps(agent), attached
        output = await self._with_worker(name, sandbox.worker(inside, basis, write, start=start, redo=redo), exchange)
        context.state.note_opened(output.opened)
        output.state_notes = (*sandbox.notes, *notes_on(outside, NOT_DONE_HERE))
        return output

    async def _with_worker(
        self, name: str, reservation: AbstractAsyncContextManager[WorkerProcess], exchange: _Exchange
    ) -> ToolOutput:
        try:
            async with reservation as worker:
                return await exchange(worker)
        except InputError as error:
            failure = ToolFailure(error="no_sandbox", message=str(error), unrecoverable=True)
            return ToolOutput(failure=failure, never_ran=True)
        except WorkerDied as error:
            return ToolOutput(failure=_crashed(name, str(error)), output=error.printed, never_ran=True)
        except TimeoutError:
            return ToolOutput(failure=_crashed(name, "did not start in time"), never_ran=True)

    async def _run_tool(
        self, worker: WorkerProcess, tool: Tool, arguments: Json, call_id: str, dry_run: bool = False
    ) -> ToolOutput:
        fields: Json = {"name": tool.name, "arguments": arguments}
        if is_shell_tool(tool):
            return await self._ask(worker, "builtin", fields, tool.name, tool.timeout)
        fields["call_id"] = call_id
        fields["dry_run"] = tool.dry_run if dry_run else ""
        return await self._ask(worker, "call", fields, tool.name, tool.timeout)

    async def _ask(self, worker: WorkerProcess, kind: str, fields: Json, name: str, seconds: float) -> ToolOutput:
        worker.take_output()  # whatever importing printed is not this call's
        try:
            output = self._output_of(await worker.ask(kind, seconds, **fields))
        except TimeoutError:
            output = ToolOutput(failure=timed_out(name, seconds), lost=True)
        except WorkerDied as error:
            output = ToolOutput(failure=_crashed(name, str(error)), lost=True)
        output.output = worker.take_output()
        return output

    def _output_of(self, reply: Json) -> ToolOutput:
        failure = ToolFailure.from_fields(reply["failure"]) if "failure" in reply else None
        if failure and failure.error == "missing_package":
            advice = self._python.install_advice(failure.message, self.agent.folder)
            failure = msgspec.structs.replace(failure, suggestion=f"Tell the user. {advice}".strip())
        return ToolOutput(
            content=reply.get("content", ""),
            failure=failure,
            traceback=reply.get("traceback", ""),
            files=msgspec.convert(reply["files"], tuple[SandboxFile, ...]),
            ran_files=self._modules.add_late(reply["modules"]),
            opened=reply["opened"],
        )

    def retire(self) -> None:
        """End every run's processes, each as soon as it is idle."""
        self._factory.close()
        self.sandboxes.close()
        for processes in list(self._in_use):
            processes.retire()


def _writes_so_far(context: CallContext) -> list[ToolInvocation]:
    names = [tool.name for tool in context.spec.tools if tool.writes and tool.kind == "python"]
    return answered_calls(context.history, context.spec.name, names)


def _crashed(name: str, how: str) -> ToolFailure:
    return ToolFailure(error="crashed", message=f"The process of {name} {how}.")
