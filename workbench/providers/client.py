"""The client for every model call: it picks the back end, limits concurrent calls, and retries failed ones."""

import asyncio
import random
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import structs

from workbench.agent.environment import Environment, has_anthropic_key, uses_anthropic_login
from workbench.agent.settings import Settings
from workbench.providers.backend import OFFLINE, Backend, ModelError, OnDelta
from workbench.providers.limiter import LONGEST_WAIT_SECONDS, RateLimiter
from workbench.session.spec import OPENAI_PREFIXES
from workbench.session.spend import estimate_tokens, prompt_tokens
from workbench.session.steps import Endpoint, Reply
from workbench.util.collector import paused_for_import
from workbench.util.json_fields import Json
from workbench.util.redaction import Masker

if TYPE_CHECKING:  # what only a model call needs is kept out of the screen's launch
    from workbench.providers.truncation import TruncationCheck
    from workbench.session.request import Request

MAX_REQUEST_BYTES = 32 * 2**20  # the API's limit

_BackendOpener = Callable[[Environment], Backend]


def missing_credentials(model: str, environment: Environment) -> str | None:
    """What has to be set before a model can be asked. Decided without importing an SDK, which takes a second."""
    if model == OFFLINE:
        return None
    if model.startswith(OPENAI_PREFIXES):
        known = any(map(environment.get, ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE")))
        return None if known else f"{model} needs OPENAI_API_KEY or OPENAI_BASE_URL, in the environment or in .env."
    if has_anthropic_key(environment) or uses_anthropic_login(environment):
        return None
    return "To connect Claude, set ANTHROPIC_API_KEY in the environment or in .env."


def _open_offline(_environment: Environment) -> Backend:
    from workbench.providers.offline import OfflineBackend

    return OfflineBackend()


def _open_anthropic(environment: Environment) -> Backend:
    with paused_for_import("anthropic"):
        from workbench.providers.anthropic.backend import Claude

        return Claude(environment)


def _open_openai(environment: Environment) -> Backend:
    with paused_for_import("openai"):
        from workbench.providers.openai.backend import OpenAICompatible

        return OpenAICompatible(environment)


def _opener_for(model: str) -> _BackendOpener:
    if model == OFFLINE:
        return _open_offline
    if model.startswith(OPENAI_PREFIXES):
        return _open_openai
    return _open_anthropic


def _open_backend(model: str, environment: Environment) -> Backend:
    """Import a model's SDK and the price table. That takes a second, so it runs in a thread."""
    from workbench.providers.prices import has_price

    backend = _opener_for(model)(environment)
    if model != OFFLINE:
        with paused_for_import("genai_prices"):
            has_price(model)
    return backend


def _has_opened(opening: asyncio.Future[Backend]) -> bool:
    return opening.done() and not opening.cancelled() and opening.exception() is None


class ModelClient:
    """Sends requests with one set of credentials and settings. When those change, it is retired and replaced."""

    def __init__(self, environment: Environment, settings: Settings) -> None:
        self.open_question = ""  # a trust request that has no answer yet. While there is one, nothing is sent
        self._environment = environment
        self._retries = settings.api_retries
        self._concurrency = settings.concurrency
        self._prices = settings.prices
        self._detects_truncation = settings.detect_truncation
        self._endpoints: dict[str, Endpoint | None] = {}  # by model, with the quirks that its server has shown
        self.limiter = RateLimiter(settings.concurrency)
        self._backends: dict[_BackendOpener, asyncio.Future[Backend]] = {}
        self._active_calls = 0
        self._idle = asyncio.Event()
        self._idle.set()

    def suits(self, environment: Environment, settings: Settings) -> bool:
        """Whether this client can be kept after a reload, which saves making new connections."""
        wanted = settings.api_retries, settings.concurrency, settings.prices, settings.detect_truncation
        current = self._retries, self._concurrency, self._prices, self._detects_truncation
        return environment == self._environment and wanted == current

    def endpoint(self, model: str) -> Endpoint | None:
        """Where a model is asked, and in which form. None for the offline stand-in."""
        from workbench.providers.endpoints import endpoint_for

        if model not in self._endpoints:
            self._endpoints[model] = endpoint_for(model, self._environment)
        return self._endpoints[model]

    def prepare(self, model: str) -> asyncio.Future[Backend]:
        """Begin loading a model's SDK in the background."""
        opener = _opener_for(model)
        if opener not in self._backends:
            opening = asyncio.ensure_future(asyncio.to_thread(_open_backend, model, self._environment))
            opening.add_done_callback(_has_opened)  # looks at a failure, or asyncio would log it if no call followed
            self._backends[opener] = opening
        return self._backends[opener]

    async def ask(
        self, request: "Request", on_delta: OnDelta | None = None, on_retry: Callable[[str], None] | None = None
    ) -> Reply:
        """Send a request and return the whole reply. Raises ModelError once no retry is left."""
        self._check_sendable(request)
        self._active_calls += 1
        self._idle.clear()
        try:
            return await self._ask_with_retries(request, on_delta, on_retry)
        except asyncio.CancelledError:
            if self._active_calls == 1:  # the user gave up waiting, so their next call must not wait on in silence
                self.limiter.release_hold()
            raise
        finally:
            self._active_calls -= 1
            if self._active_calls == 0:
                self._idle.set()

    def _check_sendable(self, request: "Request") -> None:
        if self.open_question and request.model != OFFLINE:
            raise ModelError(self.open_question, reason="trust")
        if missing := missing_credentials(request.model, self._environment):
            raise ModelError(missing)
        size = len(request.body)
        if size > MAX_REQUEST_BYTES:
            limit = f"the request has {size / 2**20:.1f} MB, and the API takes {MAX_REQUEST_BYTES // 2**20}"
            raise ModelError(f"The prompt is too long: {limit}. Nothing was sent.", reason="prompt_too_long")

    async def _ask_with_retries(
        self, request: "Request", on_delta: OnDelta | None, on_retry: Callable[[str], None] | None
    ) -> Reply:
        backend = await asyncio.shield(self.prepare(request.model))
        failures: list[str] = []
        while True:
            if on_retry and not failures and self.limiter.held_seconds:
                on_retry(f"The API asked another call to wait. This one follows in {self.limiter.held_seconds:.0f}s.")
            try:
                async with self.limiter.slot():
                    began = time.monotonic()
                    message, endpoint = await self._send(backend, request, on_delta)
                return self._reply_to(request, endpoint, message, time.monotonic() - began, failures)
            except ModelError as error:
                error.args = (Masker(self._environment).text(str(error)),)  # a server may quote the key back
                if error.status == 500 and len(failures) >= self._retries and "container" in request.data:
                    error.reason = "container_expired"  # for one that is gone, the API may give only a bare 500
                wait = self._wait_before_retry(error, len(failures))
                failures.append(f"{error} Retry {len(failures) + 1} of {self._retries} after {wait:.1f}s.")
            if on_retry:
                on_retry(failures[-1])
            await asyncio.sleep(wait)

    async def _send(
        self, backend: Backend, request: "Request", on_delta: OnDelta | None
    ) -> tuple[Json, Endpoint | None]:
        """Send a request in its wire format. If a refusal shows a quirk of the server, adjust to it and send again."""
        from workbench.providers.formats import as_sent
        from workbench.providers.openai.quirks import quirk_shown_by

        while True:
            endpoint = self.endpoint(request.model)
            sent = as_sent(request, endpoint)
            if endpoint and endpoint.format != sent.format:  # another program's request keeps its own
                endpoint = structs.replace(endpoint, format=sent.format)
            try:
                message = await backend.answer(sent, on_delta)
                self._check_read_whole(sent, message)
                return message, endpoint
            except ModelError as error:
                if not endpoint or endpoint.format != "chat" or error.status not in (400, 422):
                    raise
                quirk = quirk_shown_by(str(error), sent.data)
                if quirk is None or quirk in endpoint.quirks:
                    raise
                self._endpoints[request.model] = structs.replace(endpoint, quirks=(*endpoint.quirks, quirk))

    def _check_read_whole(self, sent: "Request", message: Json) -> None:
        if self._detects_truncation and sent.model != OFFLINE:
            problem = self._truncation.problem(sent, message)
            if problem:
                raise ModelError(problem, reason="prompt_too_long")

    @cached_property
    def _truncation(self) -> "TruncationCheck":
        from workbench.providers.truncation import TruncationCheck

        return TruncationCheck()

    def _reply_to(
        self, request: "Request", endpoint: Endpoint | None, message: Json, seconds: float, failures: list[str]
    ) -> Reply:
        from workbench.providers.anthropic.stream import reply_from_message
        from workbench.providers.prices import cost_of, own_price

        reply = reply_from_message(message, request.model)
        cost = 0.0 if request.model == OFFLINE else reply.cost
        if price := own_price(request.model, self._prices):
            cost = cost_of(reply.model, reply.usage, price)
        native = message["native"] if endpoint and endpoint.format != "messages" else []
        has_thinking = any("thinking" in str(block.get("type")) for block in reply.content)
        is_counted = bool(prompt_tokens(reply.usage)) or cost is not None
        return structs.replace(
            reply,
            cost=cost,
            seconds=round(seconds, 3),
            retries=tuple(failures),
            prefix=request.prefix if has_thinking or native else "",
            dropped=request.dropped,
            endpoint=endpoint,
            native=native,
            estimated_tokens=0 if is_counted else request.tokens + estimate_tokens(len(ascii(reply.content))),
        )

    def _wait_before_retry(self, error: ModelError, retries_made: int) -> float:
        """The seconds to wait before trying again. Raises the error if the call should not be retried."""
        if error.retry_after and error.retry_after > LONGEST_WAIT_SECONDS:
            raise ModelError(
                f"{error} It asks to wait {error.retry_after:.0f}s.", retry_after=error.retry_after
            ) from None
        if not error.transient or retries_made >= self._retries:
            raise error
        backoff = min(0.5 * 2.0**retries_made, 8) * random.uniform(0.75, 1)
        return backoff if error.retry_after is None else error.retry_after

    def retire(self) -> asyncio.Task[None] | None:
        """Close this client once its running calls have ended. Returns None if it never opened anything."""
        if not self._backends:
            return None
        loop = next(iter(self._backends.values())).get_loop()
        return loop.create_task(self._close_when_idle())

    async def _close_when_idle(self) -> None:
        await self._idle.wait()
        if self._backends:
            await asyncio.wait(self._backends.values())  # one may still be opening
        await self.close()

    async def close(self) -> None:
        for opening in list(self._backends.values()):
            if _has_opened(opening):
                await opening.result().close()
        self._backends.clear()
