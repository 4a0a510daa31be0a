"""The one door to every model: it picks the back end, queues calls, and retries where that can help."""

import asyncio
import gc
import importlib
import random
import time
from collections.abc import Callable
from pathlib import Path

from msgspec import structs

from workbench.agent.environment import Environment
from workbench.agent.settings import Settings
from workbench.errors import missing_extra
from workbench.providers.anthropic.stream import reply_of
from workbench.providers.backend import OFFLINE, OPENAI_PREFIX, Backend, ModelError, OnDelta
from workbench.providers.prices import has_price
from workbench.session.request import Request
from workbench.session.steps import Reply
from workbench.util.redaction import Masker

LONGEST_WAIT_SECONDS = 60
MAX_REQUEST_BYTES = 32 * 2**20  # the API's limit
_CLAUDE_CREDENTIALS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_PROFILE",
    "ANTHROPIC_FEDERATION_RULE_ID",
)


def missing_credentials(model: str, environment: Environment) -> str | None:
    """What has to be set before a model can be asked. Decided without importing an SDK, which takes a second."""
    if model == OFFLINE:
        return None
    if model.startswith(OPENAI_PREFIX):
        known = environment.get("OPENAI_API_KEY") or environment.get("OPENAI_BASE_URL")
        return None if known else f"{model} needs OPENAI_API_KEY or OPENAI_BASE_URL, in the environment or in .env."
    profiles = Path(environment.get("ANTHROPIC_CONFIG_DIR") or Path.home() / ".config" / "anthropic") / "configs"
    if any(environment.get(name) for name in _CLAUDE_CREDENTIALS) or any(profiles.glob("*.json")):
        return None
    return "To connect Claude, set ANTHROPIC_API_KEY in the environment or in .env."


def _module_of(model: str) -> str:
    return OFFLINE if model == OFFLINE else "openai.backend" if model.startswith(OPENAI_PREFIX) else "anthropic.backend"


def _open_backend(model: str, environment: Environment) -> Backend:
    """Runs in a thread. An SDK makes so many lasting objects that collecting among them doubles its import time."""
    name = _module_of(model)
    gc.disable()
    try:
        module = importlib.import_module(f"workbench.providers.{name}")
        if name == OFFLINE:
            backend: Backend = module.Offline()
        else:
            backend = (module.Claude if name == "anthropic.backend" else module.OpenAICompatible)(environment)
            has_price(model)
        gc.freeze()
    except ModuleNotFoundError as error:
        raise ModelError(str(missing_extra(model, "openai"))) from error
    finally:
        gc.enable()
    return backend


class ModelClient:
    def __init__(self, environment: Environment, settings: Settings) -> None:
        self._environment = environment
        self._retries = settings.api_retries
        self._concurrency = settings.concurrency
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._backends: dict[str, asyncio.Future[Backend]] = {}

    def suits(self, environment: Environment, settings: Settings) -> bool:
        """Whether it can stay after a reload. A new one costs a new client and new connections."""
        wanted = environment, settings.api_retries, settings.concurrency
        return wanted == (self._environment, self._retries, self._concurrency)

    def prepare(self, model: str) -> asyncio.Future[Backend]:
        """Begin loading a model's SDK in the background."""
        name = _module_of(model)
        if name not in self._backends:
            self._backends[name] = asyncio.ensure_future(asyncio.to_thread(_open_backend, model, self._environment))
            self._backends[name].add_done_callback(lambda done: done.cancelled() or done.exception())
        return self._backends[name]

    async def ask(
        self, request: Request, on_delta: OnDelta | None = None, on_retry: Callable[[str], None] | None = None
    ) -> Reply:
        if missing := missing_credentials(request.model, self._environment):
            raise ModelError(missing)
        if (size := len(request.body)) > MAX_REQUEST_BYTES:
            limit = f"the request has {size / 2**20:.1f} MB, and the API takes {MAX_REQUEST_BYTES // 2**20}"
            raise ModelError(f"The prompt is too long: {limit}. Nothing was sent.", reason="prompt_too_long")
        backend = await asyncio.shield(self.prepare(request.model))
        failures: list[str] = []
        while True:
            try:
                async with self._slots:
                    began = time.monotonic()
                    message = await backend.answer(request, on_delta)
                break
            except ModelError as error:
                error.args = (Masker(self._environment).text(str(error)),)  # a server may quote the key back
                wait = self._wait_before_retry(error, len(failures))
                failures.append(f"{error} Retry {len(failures) + 1} of {self._retries} after {wait:.1f}s.")
            if on_retry:
                on_retry(failures[-1])
            await asyncio.sleep(wait)
        seconds = round(time.monotonic() - began, 3)
        reply = reply_of(message, request.model)
        thinks = any("thinking" in str(block.get("type")) for block in reply.content)
        return structs.replace(
            reply,
            cost=0.0 if request.model == OFFLINE else reply.cost,
            seconds=seconds,
            retries=tuple(failures),
            prefix=request.prefix if thinks else "",
            dropped=request.dropped,
        )

    def _wait_before_retry(self, error: ModelError, retries_made: int) -> float:
        """Raises the error instead where no retry is due."""
        if error.retry_after and error.retry_after > LONGEST_WAIT_SECONDS:
            raise ModelError(f"{error} It asks to wait {error.retry_after:.0f}s.") from None
        if not error.transient or retries_made >= self._retries:
            raise error
        backoff = min(0.5 * 2.0**retries_made, 8) * random.uniform(0.75, 1)
        return backoff if error.retry_after is None else error.retry_after

    async def close(self) -> None:
        for opening in self._backends.values():
            if opening.done() and not opening.cancelled() and not opening.exception():
                await opening.result().close()
