"""Claude, or any server that speaks the Messages API, through the anthropic SDK."""

import asyncio
import time

import anthropic
import httpx2

from workbench.agent.environment import Environment, base_url
from workbench.providers.anthropic.stream import StreamAccumulator
from workbench.providers.backend import FRAME_SECONDS, ModelError, OnDelta, status_error, unreachable
from workbench.session.request import Request
from workbench.session.wire import MAX_BODY_BYTES
from workbench.util.json_fields import Json

_PACED_AFTER_DELTAS = 50  # a reply with more deltas than this is read one frame at a time
_BUFFERED_READ_SECONDS = 0.0005  # a slower read had to wait for the network


class Claude:
    """The `Backend` for the Messages API."""

    def __init__(self, environment: Environment) -> None:
        key = environment.get("ANTHROPIC_API_KEY") or None
        token = environment.get("ANTHROPIC_AUTH_TOKEN") or None
        try:
            self._client = anthropic.AsyncAnthropic(
                api_key=key,
                auth_token=None if key else token,
                base_url=base_url(environment, "ANTHROPIC_BASE_URL"),
                max_retries=0,  # ModelClient retries instead, where the user can see and cancel it
                open_telemetry=False,
                http_client=anthropic.DefaultAioHttpClient(),  # it parses a stream in C, and not a delta at a time
            )
        except (anthropic.AnthropicError, httpx2.InvalidURL, ValueError) as error:
            raise ModelError(f"Cannot set up the Anthropic client: {error}") from None
        self._url = f"{str(self._client.base_url).rstrip('/')}/v1/messages"

    async def answer(self, request: Request, on_delta: OnDelta | None) -> Json:
        headers = {"content-type": "application/json"}
        if request.betas:
            headers["anthropic-beta"] = ",".join(request.betas)
        try:
            # The body is already encoded: `messages.create` would copy the whole history again.
            stream = await self._client.post(
                self._url,
                cast_to=object,
                content=request.body,
                options={"headers": headers},
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
        except anthropic.APIStatusError as error:
            raise status_error(error.status_code, error.body, dict(error.response.headers)) from None
        except anthropic.APIConnectionError as error:
            raise unreachable(self._client.base_url.copy_with(userinfo=b""), error) from None
        except (anthropic.AnthropicError, TypeError, UnicodeError) as error:  # credentials that are absent or unusable
            raise ModelError(f"Cannot authenticate the request: {error}") from None
        async with stream:
            return await _read(stream.response, on_delta)

    async def close(self) -> None:
        await self._client.close()


async def _read(response: httpx2.Response, on_delta: OnDelta | None) -> Json:
    """Read a streamed reply to its end, and return the message that it makes up."""
    accumulator = StreamAccumulator(response.headers.get("content-type", ""), on_delta)
    read_began = time.monotonic()
    size = 0
    try:
        async for chunk in response.aiter_bytes():
            waited = time.monotonic() - read_began > _BUFFERED_READ_SECONDS
            accumulator.feed(chunk)
            size += len(chunk)
            if size > MAX_BODY_BYTES:
                raise ModelError(f"The stream failed: it went on past {MAX_BODY_BYTES // 2**20} MB.")
            if waited and accumulator.deltas > _PACED_AFTER_DELTAS:
                # Waking for each delta of a long reply costs more than drawing it, so let a frame's worth gather.
                await asyncio.sleep(FRAME_SECONDS)
            read_began = time.monotonic()
    except (anthropic.APIConnectionError, httpx2.RequestError, OSError) as error:
        cause = str(error) or type(error).__name__
        raise ModelError(f"The stream failed: the connection dropped ({cause}).", partial=accumulator.partial) from None
    return accumulator.message()
