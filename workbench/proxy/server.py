"""The proxy's HTTP server, on loopback."""

import asyncio
import socket
import zlib
from contextlib import aclosing
from functools import partial
from os import strerror
from urllib.parse import urlsplit

from aiohttp import web

from workbench.errors import InputError
from workbench.importers.claude_code.traffic import Sender
from workbench.importers.incidentals import is_from_codex
from workbench.providers.endpoints import server_id
from workbench.providers.formats import FORMATS, format_for_path
from workbench.providers.wire_format import WireFormat
from workbench.proxy.access import strip_secret, strip_secret_header
from workbench.proxy.environment import LOOPBACK, LOOPBACK_NAMES
from workbench.proxy.flow import Flow, ProxyContext
from workbench.proxy.placement import RoundTrip
from workbench.proxy.replay import ServerReplay
from workbench.proxy.requests import ParsedRequest, RequestParser, RequestSecrets
from workbench.proxy.responses import ConnectionDropped, HttpResponse, ResponseHead, ResponseStream, error_response
from workbench.proxy.routes import Destination, Routes
from workbench.proxy.upstream import Upstream, headers_for_recording
from workbench.session.request import Request
from workbench.session.wire import MAX_BODY_BYTES

_MAX_BODY_MIB = MAX_BODY_BYTES >> 20
_USE_WHOLE_URL = (
    "Give the program the whole ANTHROPIC_BASE_URL or OPENAI_BASE_URL, path included: start it with "
    "`workbench attach -- COMMAND`, or run the export line that `workbench attach` shows."
)


class ProxyServer:
    """Starts a flow for each request to a model, and forwards other requests unrecorded.

    It serves only requests that carry `secret`, at the start of their path or in a header.
    """

    def __init__(self, context: ProxyContext, source: Routes | ServerReplay, secret: str) -> None:
        self.url = ""  # without the secret
        self.was_reached = False  # by any request for a model
        self.flows: list[Flow] = []
        self._context = context
        self._source = source
        self._secret = secret
        self._parsers = {name: RequestParser(each) for name, each in FORMATS.items()}
        self._upstreams: dict[tuple[str, str], Upstream] = {}  # by URL and HTTP proxy
        self._notices_given: set[str] = set()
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
        named_urls = self._source.named_urls if isinstance(self._source, Routes) else {}
        for name, url in named_urls.items():
            if urlsplit(url).hostname in LOOPBACK_NAMES and urlsplit(url).port == port:
                listener.close()
                raise InputError(f"{name} points at the proxy itself. Export it only in the program's terminal.")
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
        for upstream in self._upstreams.values():
            await upstream.close()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse()
        try:
            async with aclosing(await self._route(request)) as stream:
                async for item in stream:
                    if isinstance(item, ResponseHead):
                        response.set_status(item.status, item.reason)
                        response.headers.extend(item.headers)
                        await response.prepare(request)
                    elif item and request.method != "HEAD":  # a body would be read as the next response
                        await response.write(item)
            await response.write_eof()
        except (ConnectionDropped, ConnectionError):
            if request.transport:  # the program must see a broken response, not a short one
                request.transport.close()
        return response

    async def _route(self, request: web.Request) -> ResponseStream:
        if _is_from_a_browser(request):
            return error_response(403, "permission_error", "web pages may not use the proxy.").stream()
        target = strip_secret(request.raw_path, self._secret)
        codex_server = ""
        if target is None:
            access = strip_secret_header(request.headers, self._secret)
            if access is None:
                return self._refuse_without_secret(request)
            target, codex_server = request.raw_path, access.server
            request = request.clone(headers=access.headers)
        if request.headers.get("upgrade", "").lower() == "websocket":
            return self._refuse_websocket(request)
        wire_format = format_for_path(request.path) if request.method == "POST" else None
        self.was_reached = self.was_reached or wire_format is not None
        if isinstance(self._source, ServerReplay):
            destination = Destination("", target)
            for each in FORMATS.values():
                if each.token_count_path and request.path.endswith(each.token_count_path):
                    return await self._estimate_tokens(request, each)
        else:
            try:
                destination = self._source.destination(target, request.headers, codex_server)
            except InputError as error:
                if not _is_probe(request):
                    self._notify_once(str(error))
                return error_response(400, "invalid_request_error", str(error)).stream()
        if wire_format:
            return await self._handle_model_request(request, wire_format, destination)
        return self._forward_unrecorded(request, destination)

    async def _estimate_tokens(self, request: web.Request, wire_format: WireFormat) -> ResponseStream:
        self._notify_once("The program asked for a token count. A replay answers with an estimate.")
        count = Request("", _decompressed(await request.read())).tokens
        return HttpResponse.rendered(wire_format.render_token_count(count)).stream()

    async def _handle_model_request(
        self, request: web.Request, wire_format: WireFormat, destination: Destination
    ) -> ResponseStream:
        """Start a flow for a request or, if it is a retry, give it the flow of its first try."""
        if (request.content_length or 0) > MAX_BODY_BYTES:
            return self._refuse_too_large()
        try:
            raw_body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            return self._refuse_too_large()
        body = _decompressed(raw_body) if "content-encoding" in request.headers else raw_body
        parsed = self._parsers[wire_format.name].parse(body)
        if not parsed:
            self._notify_once(
                f"The program sent a request that is not valid for {wire_format.path}. It is not recorded."
            )
            return self._forward_unrecorded(request, destination, raw_body)
        secrets = RequestSecrets(request.headers, self._secret)
        retry_count = _retry_count(request)
        flow = next((each for each in self.flows if each.is_retried_by(parsed, secrets, retry_count)), None)
        if not flow:
            await self._wait_for_call(parsed, secrets, Sender.from_headers(request.headers))
            trip = self._context.recorder.record_request(parsed, secrets, request.headers)
            trip.server = server_id(destination.url)
            self._context.follower.on_progress(trip)
            flow = Flow(self._context, trip, partial(self._fetch, request, destination, raw_body, trip))
            flow.task.add_done_callback(partial(self._on_flow_done, flow))
            self.flows.append(flow)
        return flow.respond(parsed, retry_count)

    async def _wait_for_call(self, request: ParsedRequest, secrets: RequestSecrets, sender: Sender) -> None:
        """Claude Code starts a sub-agent while the reply that calls it still streams. That reply is recorded first."""
        streaming = {
            each.task for each in self.flows if each.is_streaming and each.trip.sender.session == sender.session
        }
        while streaming and self._context.recorder.placer.awaits_call(request, secrets, sender):
            _, streaming = await asyncio.wait(streaming, return_when=asyncio.FIRST_COMPLETED)

    def _fetch(
        self, request: web.Request, destination: Destination, raw_body: bytes, trip: RoundTrip, body: bytes
    ) -> ResponseStream:
        """Get a flow's response. Unless `body` has edits, the program's `raw_body` is sent, even if compressed."""
        if isinstance(self._source, ServerReplay):
            masked = trip.secrets.mask(trip.request.body)
            from_coding_agent = bool(trip.sender.session) or is_from_codex(request.headers)
            return self._source.respond(
                trip.request.format, masked, from_coding_agent=from_coding_agent, is_side_call=trip.is_side_call
            )
        rewritten = body is not trip.request.body
        headers = headers_for_recording(request.headers.items(), rewritten=rewritten)
        return self._upstream(destination).fetch("POST", destination.target, headers, body if rewritten else raw_body)

    def _forward_unrecorded(
        self, request: web.Request, destination: Destination, body: bytes | None = None
    ) -> ResponseStream:
        """Forward a request such as a token count or a list of models. Pass `body` if it has been read already."""
        if isinstance(self._source, ServerReplay):
            path = destination.target.partition("?")[0]
            message = f"{request.method} {path} is not in the recording, and a replay contacts no server."
            if not _is_probe(request):
                self._notify_once(message)
            return error_response(404, "not_found_error", message).stream()
        headers = list(request.headers.items())
        if body is None and request.body_exists:
            return self._upstream(destination).fetch(request.method, destination.target, headers, request.content)
        return self._upstream(destination).fetch(request.method, destination.target, headers, body or b"")

    def _upstream(self, destination: Destination) -> Upstream:
        key = destination.url, destination.http_proxy
        if key not in self._upstreams:
            self._upstreams[key] = Upstream(*key)
        return self._upstreams[key]

    def _refuse_websocket(self, request: web.Request) -> ResponseStream:
        """A 426 makes Codex fall back to HTTP at once. Other clients may need to be told to."""
        message = "The proxy takes no websocket. Let the program use HTTP."
        if not is_from_codex(request.headers):
            self._notify_once(message)
        return error_response(426, "invalid_request_error", message).stream()

    def _refuse_without_secret(self, request: web.Request) -> ResponseStream:
        if not _is_probe(request):
            self._notify_once(f"A request was refused because its URL lacks the proxy's secret. {_USE_WHOLE_URL}")
        return error_response(403, "permission_error", f"this URL lacks the proxy's secret. {_USE_WHOLE_URL}").stream()

    def _refuse_too_large(self) -> ResponseStream:
        self._notify_once(f"A request of more than {_MAX_BODY_MIB} MiB was refused.")
        return error_response(413, "request_too_large", f"a request may have at most {_MAX_BODY_MIB} MiB.").stream()

    def _on_flow_done(self, flow: Flow, task: asyncio.Task[None]) -> None:
        self.flows.remove(flow)
        self._context.observer.on_hold()
        error = None if task.cancelled() else task.exception()
        if error:
            self._notify_once(f"A request could not be recorded: {type(error).__name__}: {error}")

    def _notify_once(self, message: str) -> None:
        if message not in self._notices_given:
            self._notices_given.add(message)
            self._context.observer.on_notice(message)


def _is_from_a_browser(request: web.Request) -> bool:
    """A browser names the page's origin or site, and DNS rebinding shows in the host.

    `Sec-Fetch-Mode` proves nothing, since Node's fetch sends it too.
    """
    if "origin" in request.headers or "sec-fetch-site" in request.headers:
        return True
    return request.host.lower().rsplit(":", 1)[0] not in LOOPBACK_NAMES


def _is_probe(request: web.Request) -> bool:
    """Whether a request only checks the connection, as Claude Code's `HEAD /api/hello` does. Any status will do."""
    return request.method == "HEAD"


def _retry_count(request: web.Request) -> int:
    """How many times the client has tried this request before, as Anthropic's and OpenAI's SDKs report it."""
    count = request.headers.get("x-stainless-retry-count", "")
    return int(count) if count.isdecimal() else 0


def _decompressed(body: bytes) -> bytes:
    """A gzip or deflate body, decompressed. Any other is returned as it is."""
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MAX_BODY_BYTES)
    except zlib.error:
        return body
