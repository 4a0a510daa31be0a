"""Folds a stream of the Responses API."""

from workbench.providers.accumulator import ResponseAccumulator
from workbench.providers.backend import OnDelta
from workbench.util.json_fields import Json, as_dict, as_dicts


class ResponsesAccumulator(ResponseAccumulator):
    """Each item and then the response arrive whole, so deltas are only shown."""

    def __init__(self, content_type: str, on_delta: OnDelta | None = None) -> None:
        super().__init__(content_type, on_delta)
        self._text: list[str] = []
        self._items: list[Json] = []
        self._response: Json | None = None

    @property
    def partial(self) -> str:
        return "".join(self._text)

    def _apply_event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self._text.append(str(event["delta"]))
                self._show("text", event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._show("thinking", event["delta"])
            case "response.output_item.added":
                self._show("tool_use", event["item"].get("name"))
            case "response.output_item.done":
                self._items.append(dict(event["item"]))
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response = {"status": event["type"].removeprefix("response.")} | event["response"]
                self.has_ended = True
            case "error" | "response.error":
                self._fail(event)
            case None if event.get("error"):
                self._fail(event)

    def _folded(self) -> Json | None:
        if self._response is None:
            return None
        # Some servers leave the items out of the last event.
        output = as_dicts(self._response.get("output"))
        return self._response | {"output": output if len(output) >= len(self._items) else self._items}

    def _is_reply(self, response: Json) -> bool:
        return isinstance(as_dict(response)["output"], list)
