"""The listener on loopback."""

import asyncio
import socket
import zlib
from contextlib import aclosing, suppress
from functools import partial
from os import strerror

from aiohttp import web

from workbench.errors import InputError
from workbench.proxy.environment import LOOPBACK, LOOPBACK_NAMES
from workbench.proxy.flow import Flow, Shared
from workbench.proxy.recorder import RoundTrip
from workbench.proxy.replay import Replay
from workbench.proxy.requests import Keys, Reader
from workbench.proxy.responses import Dropped, Parts, ResponseHead, refusal
from workbench.proxy.upstream import Upstream, for_recording
from workbench.session.wire import MAX_BODY_BYTES

_TOO_LARGE = refusal(413, "request_too_large", f"a request may have at most {MAX_BODY_BYTES >> 20} MiB.")


class ProxyServer:
    def __init__(self, shared: Shared, source: Upstream | Replay) -> None:
        self.url = ""
        self.flows: list[Flow] = []
        self._shared = shared
        self._source = source
        self._reader = Reader()
        self._said: set[str] = set()
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, auto_decompress=False, shutdown_timeout=0.1
        )

    async def start(self, port: int) -> None:
        try:
            listener = socket.create_server((LOOPBACK, port))
        except OSError as error:
            raise InputError(f"Cannot listen on port {port}: {strerror(error.errno or 0)}.") from None
        port = listener.getsockname()[1]
        upstream = self._source.url if isinstance(self._source, Upstream) else None
        if upstream and upstream.host in LOOPBACK_NAMES and upstream.port == port:
            listener.close()
            raise InputError("ANTHROPIC_BASE_URL names this very proxy. Export it only in the program's terminal.")
        self.url = f"http://{LOOPBACK}:{port}"
        await self._runner.setup()
        await web.SockSite(self._runner, listener, backlog=1024).start()

    async def close(self) -> None:
        for site in self._runner.sites:
            await site.stop()
        for flow in self.flows:
            flow.task.cancel()
        await asyncio.gather(*(flow.task for flow in self.flows), return_exceptions=True)
        await self._runner.cleanup()
        if isinstance(self._source, Upstream):
            await self._source.close()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse()
        try:
            async with aclosing(await self._answer(request)) as parts:
                async for part in parts:
                    if isinstance(part, ResponseHead):
                        response.set_status(part.status, part.reason)
                        response.headers.extend(part.headers)
                        await response.prepare(request)
                    elif part:
                        await response.write(part)
            await response.write_eof()
        except (Dropped, ConnectionError):
            if request.transport:  # the program must see a broken response, not a short one
                request.transport.close()
        return response

    async def _answer(self, request: web.Request) -> Parts:
        if not _is_from_a_program(request):
            return refusal(403, "permission_error", "only programs on this machine are served, not web pages.").parts()
        if request.method != "POST" or not request.path.endswith("/v1/messages"):
            return self._pass_on(request, None)
        if (request.content_length or 0) > MAX_BODY_BYTES:
            return self._too_large()
        try:
            raw = await request.read()
        except web.HTTPRequestEntityTooLarge:
            return self._too_large()
        parsed = self._reader.read(_unpacked(raw) if "content-encoding" in request.headers else raw)
        if not parsed:
            self._say_once("The program sent a request that cannot be read as messages. It is not recorded.")
            return self._pass_on(request, raw)
        keys, count = Keys(request.headers), request.headers.get("x-stainless-retry-count", "")
        attempt = int(count) if count.isdecimal() else 0
        flow = next((each for each in self.flows if each.is_retried_by(parsed, keys, attempt)), None)
        if not flow:
            turn = self._shared.recorder.begin(parsed, keys, request.headers)
            self._shared.view.notice(turn)
            flow = Flow(self._shared, turn, partial(self._fetch, request, raw, turn))
            flow.task.add_done_callback(partial(self._landed, flow))
            self.flows.append(flow)
        return flow.answer(parsed, attempt)

    def _fetch(self, request: web.Request, raw: bytes, turn: RoundTrip, body: bytes) -> Parts:
        if isinstance(self._source, Replay):
            return self._source.answer(turn.keys.hidden(turn.parsed.body)).parts()
        rewritten = body is not turn.parsed.body
        headers = list(for_recording(list(request.headers.items()), rewritten=rewritten))
        return self._source.fetch("POST", request.raw_path, headers, body if rewritten else raw)

    def _pass_on(self, request: web.Request, raw: bytes | None) -> Parts:
        """Anything but a request for a message: token counts, lists of models, files."""
        if isinstance(self._source, Replay):
            message = f"{request.method} {request.path} is not in the recording, and a replay has no upstream."
            if request.method != "HEAD":  # a mere probe
                self._say_once(message)
            return refusal(404, "not_found_error", message).parts()
        body = request.content if raw is None and request.body_exists else raw or b""
        return self._source.fetch(request.method, request.raw_path, list(request.headers.items()), body)

    def _too_large(self) -> Parts:
        self._say_once(f"A request of more than {MAX_BODY_BYTES >> 20} MiB was refused.")
        return _TOO_LARGE.parts()

    def _landed(self, flow: Flow, task: asyncio.Task[None]) -> None:
        self.flows.remove(flow)
        self._shared.observer.on_hold()
        if not task.cancelled() and (error := task.exception()):
            self._say_once(f"A request could not be recorded: {type(error).__name__}: {error}")

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._shared.observer.on_notice(message)


def _is_from_a_program(request: web.Request) -> bool:
    """A browser names the page's origin or site, and a page that points its own name at us shows in the host.

    Node's fetch sends `Sec-Fetch-Mode`, so that one proves nothing. A whole URL as the target asks for another host.
    """
    return (
        not any(name in request.headers for name in ("origin", "sec-fetch-site"))
        and request.host.lower().rsplit(":", 1)[0] in LOOPBACK_NAMES
        and request.raw_path.startswith("/")
    )


def _unpacked(raw: bytes) -> bytes:
    with suppress(zlib.error):
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(raw, MAX_BODY_BYTES)
    return raw
