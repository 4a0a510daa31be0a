"""An attachment with a client in front of it, and a small program that knows nothing of either."""

import asyncio
import json
from contextlib import AsyncExitStack

import aiohttp

from workbench.providers.anthropic.stream import StreamAccumulator
from workbench.proxy.attachment import Attachment
from workbench.proxy.observer import ProxyObserver
from workbench.proxy.options import AttachOptions
from workbench.session.edits import edit_result

KEY = "dummy-key-for-tests"
HEADERS = {"authorization": f"Bearer {KEY}", "content-type": "application/json", "anthropic-version": "2026-10-21"}
TOOLS = [{"name": "look", "description": "Looks up an order.", "input_schema": {"type": "object"}}]


def body(*messages, **fields):
    messages = [{"role": "user", "content": each} if isinstance(each, str) else each for each in messages]
    return {"max_tokens": 500, "messages": messages, "model": "claude-sonnet-5-6"} | fields


def kinds(steps):
    return " ".join(type(step).__name__ for step in steps)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.002)


class Rig(ProxyObserver):
    def __init__(self, **options):
        self.deltas, self.notices, self.divergences, self.exits, self.output = [], [], [], [], ""
        self.attachment = Attachment(AttachOptions(**options), self)
        self.session = self.attachment.session
        self._exits = AsyncExitStack()

    async def __aenter__(self):
        await self._exits.enter_async_context(self.attachment)
        client = aiohttp.ClientSession(f"{self.attachment.base_url}/", auto_decompress=False)
        self.client = await self._exits.enter_async_context(client)
        return self

    async def __aexit__(self, *_):
        await self.close()
        assert not [notice for notice in self.notices if "could not be recorded" in notice]

    async def close(self):
        await self._exits.aclose()

    def on_delta(self, kind, text):
        self.deltas.append(text)

    def on_notice(self, message):
        self.notices.append(message)

    def on_divergence(self, message):
        self.divergences.append(message)

    def on_output(self, text):
        self.output += text

    def on_exit(self, status):
        self.exits.append(status)

    def post(self, request, headers=(), path="v1/messages"):
        data = request if isinstance(request, bytes) else json.dumps(request, ensure_ascii=False).encode()
        return self.client.post(path, data=data, headers=HEADERS | dict(headers))

    async def exchange(self, request, headers=(), path="v1/messages"):
        async with self.post(request, headers, path) as response:
            return response.status, await response.read()

    async def ask(self, request, headers=()):
        async with self.post(request, headers) as response:
            data = await response.read()
            assert response.status == 200, data
        folder = StreamAccumulator(response.content_type)
        folder.feed(data)
        assert ("event-stream" in response.content_type) == request.get("stream", False)
        return folder.message()

    async def held(self, kind):
        await until(lambda: self.attachment.held)
        assert self.attachment.held.kind == kind
        return self.attachment.held

    def edit_result(self, content, position=-1, **how):
        return edit_result(
            self.session, self.session.branch, self.session.branch.history.invocations[position], content, **how
        )

    def run(self, question="Where is it?", **how):
        return asyncio.create_task(self._program(question, **how))

    async def _program(self, question, shape=lambda request: request, headers=(), **fields):
        """An ordinary tool loop. Returns the arguments that its tool was run with, and the answer."""
        history, ran = [question], []
        while True:
            request = body(*history, **{"system": "Be brief.", "tools": TOOLS} | fields)
            reply = await self.ask(shape(json.loads(json.dumps(request))), headers)
            calls = [block for block in reply["content"] if block["type"] == "tool_use"]
            if not calls:
                return ran, reply["content"][-1]["text"]
            ran += [each["input"] for each in calls]
            results = [
                {"type": "tool_result", "tool_use_id": each["id"], "content": f"found {each['input'].get('n')}"}
                for each in calls
            ]
            history += [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": results}]
