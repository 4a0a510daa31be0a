"""OpenAI, or any server that speaks one of its two formats, through the openai SDK."""

import httpx2
import openai

from workbench.agent.environment import Environment
from workbench.providers.backend import ModelError, OnDelta, status_error, unreachable
from workbench.providers.endpoints import openai_base_url
from workbench.providers.formats import FORMATS
from workbench.providers.network import custom_headers, http_options, read_reply
from workbench.session.request import Request
from workbench.util.json_fields import Json


class OpenAICompatible:
    """The `Backend` for Chat Completions and Responses. A request comes to it in one of them already."""

    def __init__(self, environment: Environment) -> None:
        url = openai_base_url(environment)
        try:
            self._client = openai.AsyncOpenAI(
                api_key=environment.get("OPENAI_API_KEY") or "none",  # a local server asks for no key
                admin_api_key="",  # or the SDK would take it from the process
                organization=environment.get("OPENAI_ORG_ID"),
                project=environment.get("OPENAI_PROJECT_ID"),
                base_url=url,
                default_headers=custom_headers(environment.get("OPENAI_CUSTOM_HEADERS", "")),
                max_retries=0,
                http_client=openai.DefaultAsyncHttpxClient(**http_options(environment, url)),
            )
        except (openai.OpenAIError, httpx2.InvalidURL, ValueError, ImportError) as error:
            raise ModelError(f"Cannot set up the OpenAI client: {error}") from None

    async def answer(self, request: Request, on_delta: OnDelta | None) -> Json:
        wire_format = FORMATS[request.format]
        try:
            # The SDK only carries the bytes: its own accumulator is stricter than real servers are.
            stream = await self._client.post(
                wire_format.path,
                cast_to=object,
                content=request.body,
                options={"headers": {"content-type": "application/json", **dict(request.headers)}},
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
        except openai.APIStatusError as error:
            raise status_error(error.status_code, error.body, dict(error.response.headers)) from None
        except openai.APIConnectionError as error:
            raise unreachable(self._client.base_url.copy_with(userinfo=b""), error) from None
        except (openai.OpenAIError, UnicodeError) as error:
            raise ModelError(f"Cannot authenticate the request: {error}") from None
        async with stream:
            return await read_reply(stream.response, wire_format, on_delta, openai.APIConnectionError)

    async def close(self) -> None:
        await self._client.close()
