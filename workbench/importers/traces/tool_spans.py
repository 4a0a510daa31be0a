"""Matches a reply's tool calls to the spans that record them."""

import json
from collections import defaultdict, deque

from workbench.importers.traces.span import LoggedSpan
from workbench.util.json_fields import Json, as_id


class ToolSpans:
    """Finds the span of each call. Many conventions record no call id, so names and arguments are compared too."""

    def __init__(self, spans: list[LoggedSpan]) -> None:
        self.unclaimed = set(spans)
        self.queues: defaultdict[object, deque[LoggedSpan]] = defaultdict(deque)
        for span in spans:
            if span.call_id:
                self.queues[span.call_id].append(span)
            else:
                self.queues[span.name, _arguments_key(span.arguments)].append(span)
                self.queues[span.name, None].append(span)

    def claim(self, calls: list[Json], model_call: LoggedSpan, next_call: LoggedSpan | None) -> list[LoggedSpan | None]:
        """Return a span, or None, for each call of a reply. By name alone, one must precede the next model call."""
        after = model_call.order
        exact = [
            self._take(as_id(call.get("id")), after)
            or self._take((call["name"], _arguments_key(call.get("input"))), after)
            for call in calls
        ]
        before = next_call.order if next_call else float("inf")
        return [
            span or self._take((call["name"], None), after, before) for call, span in zip(calls, exact, strict=True)
        ]

    def _take(self, key: object, after: float, before: float = float("inf")) -> LoggedSpan | None:
        queue = self.queues[key]
        while queue and (queue[0] not in self.unclaimed or queue[0].order < after):
            queue.popleft()
        if not queue or queue[0].order > before:
            return None
        self.unclaimed.remove(queue[0])
        return queue.popleft()


def _arguments_key(arguments: object) -> str:
    return json.dumps(arguments, sort_keys=True)
