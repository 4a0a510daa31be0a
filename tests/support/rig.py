"""An agent folder with a bench, a saved session and a runner: the real loop, in this process."""

import asyncio

from tests.support.agents import SHOP, lines_of, write_files
from workbench.loop.bench import Bench
from workbench.loop.runner import Runner
from workbench.session.query import Query
from workbench.session.tree import Session


async def until(condition, seconds=20):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.005)


class Rig:
    def __init__(self, folder, files=SHOP, approve=()):
        self.folder = write_files(folder, files)
        self.bench = Bench(folder)
        self.bench.consent.approved = set(approve)
        self.session = Session()
        self.start_over()

    def start_over(self):
        self.session.close()
        (self.folder / "run.jsonl").unlink(missing_ok=True)
        self.session = Session()
        self.session.save_to(self.folder / "run.jsonl")
        self.runner = Runner(self.session, self.bench)

    async def ask(self, message="Go.", reach="end"):
        self.runner.send(message)
        return await self.runner.run(reach)

    async def run(self, reach="end"):
        return await self.runner.run(reach)

    def reopen(self):
        """As after quitting: only the file carries over."""
        self.session.close()
        self.session = Session.read(self.folder / "run.jsonl")
        self.session.take_over()
        self.runner = Runner(self.session, self.bench)

    async def save(self, files):
        write_files(self.folder, files)
        await self.bench.refresh()

    def break_on(self, *queries):
        self.bench.breakpoints = [Query.parse(query) for query in queries]

    @property
    def trail(self):
        return self.session.branch.trail

    @property
    def exchanges(self):
        return self.trail.exchanges

    @property
    def results(self):
        return [exchange.result for exchange in self.exchanges]

    @property
    def ledger(self):
        return lines_of(self.folder / "ledger.txt")

    @property
    def lookups(self):
        return lines_of(self.folder / "lookups.txt")
