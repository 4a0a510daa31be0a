"""The client for every model call: it picks the back end, limits concurrent calls, and retries failed ones."""

import asyncio
import random
import time
from collections.abc import Callable

from msgspec import structs

from workbench.agent.environment import Environment, has_anthropic_key, uses_anthropic_login
from workbench.agent.settings import Settings
from workbench.errors import missing_extra
from workbench.providers.anthropic.stream import reply_from_message
from workbench.providers.backend import OFFLINE, OPENAI_PREFIX, Backend, ModelError, OnDelta
from workbench.providers.limiter import LONGEST_WAIT_SECONDS, RateLimiter
from workbench.providers.prices import has_price
from workbench.session.request import Request
from workbench.session.steps import Reply
from workbench.util.collector import paused_for_import
from workbench.util.json_fields import Json
from workbench.util.redaction import Masker

MAX_REQUEST_BYTES = 32 * 2**20  # the API's limit

_BackendOpener = Callable[[Environment], Backend]


def missing_credentials(model: str, environment: Environment) -> str | None:
    """What has to be set before a model can be asked. Decided without importing an SDK, which takes a second."""
    if model == OFFLINE:
        return None
    if model.startswith(OPENAI_PREFIX):
        known = environment.get("OPENAI_API_KEY") or environment.get("OPENAI_BASE_URL")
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
    if model.startswith(OPENAI_PREFIX):
        return _open_openai
    return _open_anthropic


def _open_backend(model: str, environment: Environment) -> Backend:
    """Import a model's SDK and the price table. That takes a second, so it runs in a thread."""
    try:
        backend = _opener_for(model)(environment)
    except ModuleNotFoundError as error:
        raise ModelError(str(missing_extra(model, "openai"))) from error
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
        self.limiter = RateLimiter(settings.concurrency)
        self._backends: dict[_BackendOpener, asyncio.Future[Backend]] = {}
        self._active_calls = 0
        self._idle = asyncio.Event()
        self._idle.set()

    def suits(self, environment: Environment, settings: Settings) -> bool:
        """Whether this client can be kept after a reload, which saves making new connections."""
        wanted = environment, settings.api_retries, settings.concurrency
        return wanted == (self._environment, self._retries, self._concurrency)

    def prepare(self, model: str) -> asyncio.Future[Backend]:
        """Begin loading a model's SDK in the background."""
        opener = _opener_for(model)
        if opener not in self._backends:
            opening = asyncio.ensure_future(asyncio.to_thread(_open_backend, model, self._environment))
            opening.add_done_callback(_has_opened)  # looks at a failure, or asyncio would log it if no call followed
            self._backends[opener] = opening
        return self._backends[opener]

    async def ask(
        self, request: Request, on_delta: OnDelta | None = None, on_retry: Callable[[str], None] | None = None
    ) -> Reply:
        """Send a request and return the whole reply. Raises ModelError once no retry is left."""
        self._check_sendable(request)
        self._active_calls += 1
        self._idle.clear()
        try:
            return await self._ask_with_retries(request, on_delta, on_retry)
        finally:
            self._active_calls -= 1
            if self._active_calls == 0:
                self._idle.set()

    def _check_sendable(self, request: Request) -> None:
        if self.open_question and request.model != OFFLINE:
            raise ModelError(self.open_question, reason="trust")
        if missing := missing_credentials(request.model, self._environment):
            raise ModelError(missing)
        size = len(request.body)
        if size > MAX_REQUEST_BYTES:
            limit = f"the request has {size / 2**20:.1f} MB, and the API takes {MAX_REQUEST_BYTES // 2**20}"
            raise ModelError(f"The prompt is too long: {limit}. Nothing was sent.", reason="prompt_too_long")

    async def _ask_with_retries(
        self, request: Request, on_delta: OnDelta | None, on_retry: Callable[[str], None] | None
    ) -> Reply:
        backend = await asyncio.shield(self.prepare(request.model))
        failures: list[str] = []
        while True:
            try:
                async with self.limiter.slot():
                    began = time.monotonic()
                    message = await backend.answer(request, on_delta)
                return _reply_to(request, message, time.monotonic() - began, failures)
            except ModelError as error:
                error.args = (Masker(self._environment).text(str(error)),)  # a server may quote the key back
                wait = self._wait_before_retry(error, len(failures))
                failures.append(f"{error} Retry {len(failures) + 1} of {self._retries} after {wait:.1f}s.")
            if on_retry:
                on_retry(failures[-1])
            await asyncio.sleep(wait)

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


def _reply_to(request: Request, message: Json, seconds: float, failures: list[str]) -> Reply:
    reply = reply_from_message(message, request.model)
    has_thinking = any("thinking" in str(block.get("type")) for block in reply.content)
    return structs.replace(
        reply,
        cost=0.0 if request.model == OFFLINE else reply.cost,
        seconds=round(seconds, 3),
        retries=tuple(failures),
        prefix=request.prefix if has_thinking else "",
        dropped=request.dropped,
    )
