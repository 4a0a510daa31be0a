"""Detects which library wrote a message, a response or a request, and converts it to the Messages API's form."""

from workbench.importers import langchain
from workbench.importers.inspect_messages import from_inspect_message, is_inspect_message
from workbench.importers.pi_messages import from_pi_message, is_pi_message
from workbench.importers.vercel_bedrock import bedrock_request_fields, from_vercel_or_bedrock
from workbench.providers.anthropic.messages import merge_split_replies, spec_from_request
from workbench.providers.openai.chat import from_chat_completion
from workbench.providers.openai.messages import from_chat_message, from_chat_tool, from_response_item
from workbench.session.spec import AgentSpec
from workbench.util.json_fields import Json, as_dict, as_dicts, as_list, as_text

_ANTHROPIC_ROLES = ("user", "assistant")
_MESSAGE_KEYS = frozenset({"role", "type", "lc"})  # every library's messages have one of these
_RESPONSE_KEYS = _MESSAGE_KEYS | {"choices", "object"}
_CHAT_KEYS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id"})
# Message fields and content parts that OpenAI's formats have and Anthropic's does not.
_OPENAI_FIELDS = frozenset({"tool_calls", "function_call", "reasoning_content", "reasoning", "refusal"})
_OPENAI_PART_TYPES = (
    "image_url",
    "input_audio",
    "file",
    "input_text",
    "input_image",
    "input_file",
    "output_text",
    "refusal",
)


def convert_message(value: object) -> Json | None:
    """Convert any supported library's message to a Messages API message. Returns None if it is not a message."""
    # This is true of most objects in a log, and far cheaper than asking each library.
    if not isinstance(value, dict) or _MESSAGE_KEYS.isdisjoint(value):
        return None
    message: Json = value
    if len(message) == 2 and isinstance(message.get("content"), str):  # a role and a text, as most messages are
        if message.get("role") in _ANTHROPIC_ROLES:
            return message
        if message.get("role") == "system":
            return from_chat_message(message)
    if _is_plain_chat_message(message):
        return from_chat_message(message)
    if fields := langchain.message_fields(message):
        return langchain.from_langchain(fields)

    if is_pi_message(message):
        return from_pi_message(message)
    if is_inspect_message(message):
        return from_inspect_message(message)

    chat_message = from_response_item(message) or from_vercel_or_bedrock(message)
    if chat_message:
        return from_chat_message(chat_message)

    if not isinstance(message.get("role"), str):
        return None
    if not _OPENAI_FIELDS.isdisjoint(message):
        return from_chat_message(message)
    if "content" not in message:
        return None
    is_openai = (
        message["role"] not in _ANTHROPIC_ROLES
        or "prompt_tokens" in as_dict(message.get("usage"))
        or any(part.get("type") in _OPENAI_PART_TYPES for part in as_dicts(message["content"]))
    )
    return from_chat_message(message) if is_openai else message


def _is_plain_chat_message(message: Json) -> bool:
    """Whether it is a call or a result in OpenAI's own form, which no other library needs to be asked about."""
    if not _CHAT_KEYS.issuperset(message) or isinstance(message.get("content"), list):
        return False
    role = message.get("role")
    if role == "tool":
        return "content" in message
    return role == "assistant" and "tool_calls" in message and not is_inspect_message(message)


def convert_response(value: object) -> list[Json]:
    """Return the assistant messages in an API's response body, or an empty list if the value is not a response."""
    body = as_dict(value)
    if _RESPONSE_KEYS.isdisjoint(body):
        return []
    if any("message" in choice for choice in as_dicts(body.get("choices"))):
        messages: list[Json | None] = [from_chat_completion(body)]
    elif body.get("object") == "response":  # OpenAI's Responses API
        messages = [convert_message(item) for item in as_list(body.get("output"))]
    else:
        messages = [convert_message(body)]
    return merge_split_replies(message for message in messages if message and message["role"] == "assistant")


def convert_request_setup(request: Json) -> AgentSpec:
    """Build an agent spec from the model, system prompt, tools and options in any supported API's request body."""
    tools = as_dicts(request.get("tools")) or as_dicts(request.get("functions"))
    converted = {
        "system": request.get("system") or as_text(request.get("instructions")),
        "tools": [from_chat_tool(tool) for tool in tools],
    }
    return spec_from_request(request | converted | bedrock_request_fields(request))
