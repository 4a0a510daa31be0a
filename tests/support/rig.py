"""An agent folder with a bench, a saved session and a runner: the real loop, in this process."""

import asyncio

from tests.support.agents import SHOP, lines_of, write_files
from workbench.analysis.query import Query
from workbench.loop.runner import Runner
from workbench.loop.runtime import AgentRuntime
from workbench.session.tree import Session


async def until(condition, seconds=20):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.005)


class Rig:
    def __init__(self, folder, files=SHOP, approve=()):
        self.folder = write_files(folder, files)
        self.runtime = AgentRuntime(folder)
        self.runtime.consent.approved = set(approve)
        self.session = Session()
        self._runner = None
        self.start_over()

    def start_over(self):
        self.session.close()
        (self.folder / "run.jsonl").unlink(missing_ok=True)
        self.session = Session()
        self.session.save_to(self.folder / "run.jsonl")

    @property
    def runner(self):
        """The runner of the current branch."""
        if not self._runner or self._runner.branch is not self.session.branch:
            self._runner = Runner(self.session, self.runtime, self.session.branch)
        return self._runner

    async def ask(self, message="Go.", mode="end"):
        self.runner.send(message)
        return await self.runner.run(mode)

    async def run(self, mode="end"):
        return await self.runner.run(mode)

    def reopen(self):
        """As after quitting: only the file carries over."""
        self.session.close()
        self.session = Session.read(self.folder / "run.jsonl")
        self.session.take_over()

    async def save(self, files):
        write_files(self.folder, files)
        await self.runtime.refresh()

    def break_on(self, *queries):
        self.runtime.breakpoints = [Query.parse(query) for query in queries]

    @property
    def history(self):
        return self.session.branch.history

    @property
    def invocations(self):
        return self.history.invocations

    @property
    def results(self):
        return [invocation.result for invocation in self.invocations]

    @property
    def ledger(self):
        return lines_of(self.folder / "ledger.txt")

    @property
    def lookups(self):
        return lines_of(self.folder / "lookups.txt")
