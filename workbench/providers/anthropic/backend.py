"""Claude, or any server that speaks the Messages API, through the anthropic SDK."""

import anthropic
import httpx2

from workbench.agent.environment import DEFAULT_BASE_URLS, Environment, base_url
from workbench.providers.anthropic.login import credential_options
from workbench.providers.backend import ModelError, OnDelta, status_error, unreachable
from workbench.providers.formats import FORMATS
from workbench.providers.network import custom_headers, http_options, read_reply
from workbench.session.request import Request
from workbench.util.json_fields import Json

_FORMAT = FORMATS["messages"]


class Claude:
    """The `Backend` for the Messages API."""

    def __init__(self, environment: Environment) -> None:
        given_url = base_url(environment, "ANTHROPIC_BASE_URL")
        expected_url = given_url or DEFAULT_BASE_URLS["ANTHROPIC_BASE_URL"]
        try:
            self._client = anthropic.AsyncAnthropic(
                **credential_options(environment, expected_url),
                base_url=given_url,
                default_headers=custom_headers(environment.get("ANTHROPIC_CUSTOM_HEADERS", "")),
                max_retries=0,  # ModelClient retries instead, where the user can see and cancel it
                open_telemetry=False,
                http_client=_http_client(environment, expected_url),
            )
            url = str(self._client.base_url).rstrip("/")
            if not given_url and url != expected_url:  # a profile names its own server, which may need no proxy
                self._client = self._client.copy(http_client=_http_client(environment, url))
        except (anthropic.AnthropicError, httpx2.InvalidURL, ValueError, OSError) as error:
            raise ModelError(f"Cannot set up the Anthropic client: {error}") from None
        self._url = url + _FORMAT.path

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
            return await read_reply(stream.response, _FORMAT, on_delta, anthropic.APIConnectionError)

    async def close(self) -> None:
        await self._client.close()


def _http_client(environment: Environment, url: str) -> httpx2.AsyncClient:
    """aiohttp parses a stream in C, and not a delta at a time."""
    return anthropic.DefaultAioHttpClient(**http_options(environment, url))
