"""Folds a Chat Completions stream as real servers send it, which is looser than OpenAI's own."""

from typing import Any

from workbench.providers.accumulator import ResponseAccumulator, join_surrogates, without_nulls
from workbench.providers.backend import OnDelta
from workbench.session.blocks import without
from workbench.util.json_fields import Json, as_dict, as_dicts, as_list, as_text

# Each delta has a piece of these. It has the whole of any other string, such as an id, and may repeat it.
_STREAMED_FIELDS = frozenset(
    {"content", "reasoning", "reasoning_content", "reasoning_text", "refusal", "arguments", "text", "summary"}
)
_CHUNK_ONLY_FIELDS = ("token_id", "channel", "index")  # these describe a delta, and not the reply


class ChatAccumulator(ResponseAccumulator):
    """Folds the first choice into a completion. Fields that it does not know are kept."""

    def __init__(self, content_type: str, on_delta: OnDelta | None = None) -> None:
        super().__init__(content_type, on_delta)
        self._completion: Json = {}
        self._message: Json = {"role": "assistant", "content": None}
        self._calls: list[Json] = []
        self._call_at_index: dict[object, Json] = {}
        self._finish_reason = ""
        self._has_choice = False
        self._ends_in_usage = False

    @property
    def partial(self) -> str:
        content = self._message["content"]
        return as_text(content) or "".join(as_text(part.get("text")) for part in as_dicts(content))

    def _apply_event(self, event: Json) -> None:
        self._completion |= {name: value for name, value in event.items() if value and name != "choices"}
        for choice in as_dicts(event.get("choices")):
            if not choice.get("index"):
                self._has_choice = True
                self._apply_delta(without_nulls(choice.get("delta") or choice.get("message")))
                self._finish_reason = choice.get("finish_reason") or self._finish_reason
                self.has_ended = bool(self._finish_reason)
                if choice.get("error"):
                    self._fail(choice)
        self._ends_in_usage = bool(event.get("usage")) and not event.get("choices")
        if event.get("error") or event.get("object") == "error":
            self._fail(event)

    def _apply_delta(self, delta: Json) -> None:
        self._show("thinking", delta.get("reasoning_content") or delta.get("reasoning"))
        self._show("text", delta.get("content"))
        for call in as_dicts(delta.get("tool_calls")):
            self._apply_call(without_nulls(call))
        _merge(self._message, without(delta, "tool_calls", *_CHUNK_ONLY_FIELDS))

    def _apply_call(self, delta: Json) -> None:
        """Add to a call, or begin one. An index alone cannot tell: some servers give none, and some always 0."""
        index = delta.get("index")
        call = self._call_at_index.get(index)
        if index is None and self._calls:
            call = self._calls[-1]
        if delta.get("id") and call and call.get("id") != delta["id"]:
            call = next((each for each in self._calls if each.get("id") == delta["id"]), call)
        if call is None or _begins_another_call(call, delta):
            call = {}
            self._calls.append(call)
            self._show("tool_use", as_dict(delta.get("function")).get("name"))
        self._call_at_index[index] = call
        if call.get("id"):
            delta = without(delta, "id")
        _merge(call, without(delta, "index"))

    def _folded(self) -> Json | None:
        """Some servers give no finish reason. Then only a proper end shows that the reply is whole."""
        has_ended = self._finish_reason or self._saw_done or self._ends_in_usage
        if not (self._has_choice and has_ended):
            return None
        message = self._message | {"tool_calls": self._calls} if self._calls else self._message
        choice = {"index": 0, "message": _with_whole_characters(message), "finish_reason": self._finish_reason or None}
        return without(self._completion, "obfuscation") | {"object": "chat.completion", "choices": [choice]}

    def _is_reply(self, response: Json) -> bool:
        return isinstance(response["choices"][0]["message"], dict)


def _begins_another_call(call: Json, delta: Json) -> bool:
    """A new call names its tool. But so does every delta of some servers, and others vary the id within a call."""
    old, new = as_dict(call.get("function")), as_dict(delta.get("function"))
    if not (new.get("name") and old.get("name")):
        return False
    if delta.get("id") and call.get("id") and delta["id"] != call["id"]:
        return True
    arguments_were_whole = as_text(old.get("arguments")).rstrip().endswith("}")
    return new["name"] != old["name"] or (arguments_were_whole and as_text(new.get("arguments")).startswith("{"))


def _merge(whole: Json, delta: Json) -> None:
    """Add a delta's fields to what has arrived so far."""
    for name, new in delta.items():
        old = whole.get(name)
        if not old:
            if new is not None or name not in whole:
                whole[name] = new
        elif isinstance(old, str) and isinstance(new, str) and name in _STREAMED_FIELDS:
            whole[name] = old + new
        elif isinstance(old, dict) and isinstance(new, dict):
            _merge(old, new)
        elif new and (isinstance(old, list) or isinstance(new, list)):
            whole[name] = _with_parts(_as_parts(old), _as_parts(new))
        elif new:
            whole[name] = new


def _as_parts(value: object) -> list[Any]:
    """Mistral's content is a list of parts while the model thinks, and a string afterwards."""
    return [{"type": "text", "text": value}] if isinstance(value, str) else as_list(value)


def _with_parts(parts: list[Any], more: list[Any]) -> list[Any]:
    for part in more:
        if _continues(as_dict(parts[-1]), as_dict(part)):
            _merge(parts[-1], part)
        else:
            parts.append(part)
    return parts


def _continues(last: Json, part: Json) -> bool:
    """Whether a part is more of the last one. A signature ends a part, and encrypted reasoning comes whole."""
    is_streamed = part.get("type") in ("text", "thinking", "reasoning.text", "reasoning.summary")
    is_same = (last.get("type"), last.get("index")) == (part.get("type"), part.get("index"))
    return is_streamed and is_same and not last.get("signature")


def _with_whole_characters(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_whole_characters(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_whole_characters(item) for item in value]
    return join_surrogates(value) if isinstance(value, str) else value
