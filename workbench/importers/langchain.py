"""LangChain messages, in the three shapes that LangChain saves them."""

from workbench.providers.content import usage_of
from workbench.providers.openai.chat import from_chat_message, from_chat_usage, stop_reason_for
from workbench.util.json_fields import Json, as_dict, as_dicts, as_list, as_text

_KINDS = ("human", "ai", "system", "tool", "function", "chat")
# A standard content block that repeats an entry of `tool_calls`, and OpenAI's item that does.
_REPEATED_CALLS = ("tool_call", "invalid_tool_call", "tool_call_chunk", "function_call")


def fields_of(message: Json) -> Json | None:
    """A message's fields with its `role` among them, from any of the shapes. None for anything else."""
    if "lc" in message:
        name, fields = "".join(map(as_text, as_list(message.get("id"))[-1:])), as_dict(message.get("kwargs"))
    else:
        name, fields = as_text(message.get("type")), as_dict(message.get("data")) or message
    kind = name.strip().lower().removesuffix("chunk").removesuffix("message")
    return {"role": kind} | fields if kind in _KINDS and "content" in fields else None


def from_langchain(fields: Json) -> Json:
    """What `fields_of` gave, as a Messages API message."""
    extra, response = as_dict(fields.get("additional_kwargs")), as_dict(fields.get("response_metadata"))
    content = fields["content"]
    calls = as_dicts(fields.get("tool_calls")) + as_dicts(fields.get("invalid_tool_calls"))
    if calls and isinstance(content, list):
        content = [part for part in content if as_dict(part).get("type") not in _REPEATED_CALLS]
    chat = extra | fields | {"content": content, "tool_calls": calls or extra.get("tool_calls")}
    finish = as_text(response.get("stop_reason")) or stop_reason_for(as_text(response.get("finish_reason")).lower())
    return from_chat_message(chat) | {
        "model": response.get("model_name") or response.get("model"),
        "stop_reason": finish,
        "usage": _usage(as_dict(fields.get("usage_metadata")))
        or from_chat_usage(as_dict(response.get("token_usage")))
        or response.get("usage"),
    }


def _usage(usage: Json) -> Json:
    cache = as_dict(usage.get("input_token_details"))
    return usage_of(
        usage.get("input_tokens"), usage.get("output_tokens"), cache.get("cache_read"), cache.get("cache_creation")
    )
