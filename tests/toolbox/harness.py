"""Putting calls to an agent's tools through the real loop."""

import asyncio
import json
from contextlib import asynccontextmanager

import psutil

from tests.support.agents import write_files
from tests.support.api import call, results_in
from workbench.loop.runner import Runner
from workbench.loop.runtime import AgentRuntime
from workbench.session.paths import answer_of
from workbench.session.steps import Result, text_of
from workbench.session.tree import Session

IMPORTS = "import asyncio, os, sys, time\nfrom workbench import ToolError, tool\n"


class Driver:
    def __init__(self, runtime, api):
        self.runtime = runtime
        self.api = api

    @property
    def tools(self):
        return self.runtime.specs[""].tools_by_name

    @property
    def problems(self):
        return [str(problem) for problem in self.runtime.problems]

    @property
    def results(self):
        return [step for step in self.session.path() if isinstance(step, Result)]

    @property
    def sent(self):
        """The newest result, as the model got it."""
        return text_of(results_in(self.api.requests[-1])[-1].get("content", ""))

    async def save(self, files):
        write_files(self.runtime.folder, files)
        return await self.runtime.refresh()

    async def run(self, *replies, question="Go."):
        """A new conversation in which the model says these things. Gives the stop that ended it."""
        if replies:
            self.api.script.clear()
            self.api.say(*replies)
        self.session = Session()
        self.runner = Runner(self.session, self.runtime, self.session.branch)
        self.runner.send(question)
        return await self.runner.run()

    async def go_on(self, tool, /, **arguments):
        """One more call in the same conversation. Gives its result's text."""
        self.api.say(call(tool, **arguments))
        self.runner.send("Go on.")
        assert await self.runner.run() is None
        return self.results[-1].text

    async def ask(self, question):
        assert await self.run(question=question) is None
        return answer_of(self.session.path())

    async def result(self, tool, /, **arguments):
        assert await self.run(call(tool, **arguments)) is None
        return self.results[-1]

    async def text(self, tool, /, **arguments):
        result = await self.result(tool, **arguments)
        assert not result.is_error, result.text + result.traceback
        return result.text

    async def value(self, tool, /, **arguments):
        return json.loads(await self.text(tool, **arguments))

    async def failure(self, tool, /, **arguments):
        result = await self.result(tool, **arguments)
        assert result.is_error, result.text
        failure = json.loads(result.text)
        assert list(failure)[:4] == ["error", "message", "suggestion", "retry"]
        return failure


@asynccontextmanager
async def agent_of(folder, files, api=None, *, approve=("all",)):
    async with AgentRuntime(write_files(folder, files)) as runtime:
        runtime.consent.approved.update(approve)
        await runtime.refresh()
        yield Driver(runtime, api)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
