"""Any server that speaks OpenAI's chat completions (Groq, OpenRouter, vLLM, Ollama), through the openai SDK."""

import httpx2
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from workbench.agent.environment import Environment, base_url
from workbench.providers.backend import OPENAI_PREFIX, ModelError, OnDelta, status_error, unreachable
from workbench.providers.openai.chat import from_chat_completion, to_chat_request
from workbench.session.request import Request
from workbench.util.json_fields import Json


class OpenAICompatible:
    """The `Backend` for chat completions. It translates from and to the Messages API."""

    def __init__(self, environment: Environment) -> None:
        self._client = openai.AsyncOpenAI(
            api_key=environment.get("OPENAI_API_KEY") or "none",  # a local server asks for no key
            base_url=base_url(environment, "OPENAI_BASE_URL"),
            max_retries=0,
        )

    async def answer(self, request: Request, on_delta: OnDelta | None) -> Json:
        arguments = to_chat_request(request.data | {"model": request.model.removeprefix(OPENAI_PREFIX)})
        state: ChatCompletionStreamState[None] = ChatCompletionStreamState()
        text_parts: list[str] = []
        finished = False
        try:
            stream = await self._client.chat.completions.create(
                **arguments, stream=True, stream_options={"include_usage": True}
            )
            async with stream:
                async for chunk in stream:
                    state.handle_chunk(chunk)
                    for choice in chunk.choices or ():
                        if choice.finish_reason:
                            finished = True
                        text = choice.delta.content or ""
                        text_parts.append(text)
                        if on_delta and text:
                            on_delta("text", text)
        except openai.APIStatusError as error:
            raise status_error(error.status_code, error.body, dict(error.response.headers)) from None
        except openai.APIConnectionError as error:
            if not text_parts:  # otherwise the stream broke off, which is reported below
                raise unreachable(self._client.base_url.copy_with(userinfo=b""), error) from None
        except (openai.OpenAIError, httpx2.RequestError, ValueError) as error:
            raise ModelError(f"The stream failed: {error}.", partial="".join(text_parts)) from None
        if not finished:
            raise ModelError("The stream failed: it ended before the reply did.", partial="".join(text_parts))
        return from_chat_completion(state.current_completion_snapshot.to_dict(warnings=False))

    async def close(self) -> None:
        await self._client.close()
