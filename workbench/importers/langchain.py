"""Converts LangChain's saved messages to the Messages API's form."""

from workbench.providers.content import usage_from_totals
from workbench.providers.openai.messages import from_chat_message, from_chat_usage, from_finish_reason
from workbench.util.json_fields import Json, as_dict, as_dicts, as_list, as_text

_MESSAGE_TYPES = ("human", "ai", "system", "tool", "function", "chat")
# Content blocks, LangChain's or OpenAI's, that only repeat an entry of the message's `tool_calls`.
_DUPLICATE_CALL_TYPES = ("tool_call", "invalid_tool_call", "tool_call_chunk", "function_call")


def message_fields(message: Json) -> Json | None:
    """Return a LangChain message's fields with a `role` added, or None if it is not a LangChain message.

    LangChain saves a message in one of three shapes:

        {"lc": 1, "id": [..., "AIMessage"], "kwargs": {"content": ...}}
        {"type": "ai", "data": {"content": ...}}
        {"type": "ai", "content": ...}
    """
    if "lc" in message:
        class_path = as_list(message.get("id"))
        type_name = as_text(class_path[-1]) if class_path else ""
        fields = as_dict(message.get("kwargs"))
    else:
        type_name = as_text(message.get("type"))
        fields = as_dict(message.get("data")) or message
    role = type_name.strip().lower().removesuffix("chunk").removesuffix("message")
    if role not in _MESSAGE_TYPES or "content" not in fields:
        return None
    return {"role": role} | fields


def from_langchain(fields: Json) -> Json:
    """Convert the result of `message_fields` to a Messages API message."""
    provider_fields = as_dict(fields.get("additional_kwargs"))
    metadata = as_dict(fields.get("response_metadata"))

    content = fields["content"]
    calls = as_dicts(fields.get("tool_calls")) + as_dicts(fields.get("invalid_tool_calls"))
    if calls and isinstance(content, list):
        content = [part for part in content if as_dict(part).get("type") not in _DUPLICATE_CALL_TYPES]
    chat_message = provider_fields | fields
    chat_message["content"] = content
    chat_message["tool_calls"] = calls or provider_fields.get("tool_calls")

    finish_reason = as_text(metadata.get("finish_reason")).lower()
    usage = (
        _from_usage_metadata(as_dict(fields.get("usage_metadata")))
        or from_chat_usage(as_dict(metadata.get("token_usage")))
        or metadata.get("usage")
    )
    return from_chat_message(chat_message) | {
        "model": metadata.get("model_name") or metadata.get("model"),
        "stop_reason": as_text(metadata.get("stop_reason")) or from_finish_reason(finish_reason),
        "usage": usage,
    }


def _from_usage_metadata(usage: Json) -> Json:
    details = as_dict(usage.get("input_token_details"))
    return usage_from_totals(
        total_input=usage.get("input_tokens"),
        output=usage.get("output_tokens"),
        cache_read=details.get("cache_read"),
        cache_written=details.get("cache_creation"),
    )
