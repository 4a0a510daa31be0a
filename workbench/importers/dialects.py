"""Telling which library wrote a message, a response or a request, and giving it the Messages API's form."""

from workbench.importers import langchain
from workbench.importers.sdk_parts import bedrock_setup, from_sdk_message
from workbench.providers.anthropic.messages import joined, spec_of
from workbench.providers.openai.chat import from_chat_completion, from_chat_message, from_chat_tool, from_response_item
from workbench.session.spec import AgentSpec
from workbench.util.json_fields import Json, as_dict, as_dicts, as_list, as_text

_SPEAKERS = ("user", "assistant")
_CHAT_FIELDS = frozenset({"tool_calls", "function_call", "reasoning_content", "reasoning", "refusal"})
_CHAT_PARTS = ("image_url", "input_audio", "file", "input_text", "input_image", "input_file", "output_text", "refusal")


def message_of(item: object) -> Json | None:
    """None for anything that is no message."""
    message = as_dict(item)
    if fields := langchain.fields_of(message):
        return langchain.from_langchain(fields)
    if chat := from_response_item(message) or from_sdk_message(message):
        return from_chat_message(chat)
    has_chat_fields = not _CHAT_FIELDS.isdisjoint(message)
    if not isinstance(message.get("role"), str) or not (has_chat_fields or "content" in message):
        return None
    is_chat = (
        has_chat_fields
        or message["role"] not in _SPEAKERS
        or "prompt_tokens" in as_dict(message.get("usage"))
        or any(part.get("type") in _CHAT_PARTS for part in as_dicts(message["content"]))
    )
    return from_chat_message(message) if is_chat else message


def response_of(item: object) -> list[Json]:
    """What the model said, if this is an API's response."""
    body = as_dict(item)
    if any("message" in choice for choice in as_dicts(body.get("choices"))):
        said = [from_chat_completion(body)]
    else:
        items = as_list(body.get("output")) if body.get("object") == "response" else [body]
        said = [message for message in map(message_of, items) if message]
    return joined(message for message in said if message["role"] == "assistant")


def agent_of(request: Json) -> AgentSpec:
    """The agent that the fields beside a list of messages describe."""
    tools = as_dicts(request.get("tools")) or as_dicts(request.get("functions"))
    system = request.get("system") or as_text(request.get("instructions"))
    native = {"system": system, "tools": [from_chat_tool(tool) for tool in tools]}
    return spec_of(request | native | bedrock_setup(request))
