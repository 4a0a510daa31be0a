"""The requests of a Codex rollout. It has every item of their history, but none of their options."""

import copy
import json
from collections.abc import Callable

from workbench.agent.environment import DEFAULT_BASE_URLS
from workbench.providers.endpoints import server_id
from workbench.session.wire import BodyPiece, RecordedBody, Wire
from workbench.util.json_fields import Json, as_dict, as_text

_OPENING = '{"input":['
# Codex always asks in this way. The header goes with tools that are sent as an item.
_FIXED_FIELDS = {"stream": True, "store": False, "include": ["reasoning.encrypted_content"]}
_HEADERS = {"x-openai-internal-codex-responses-lite": "true"}


class RolloutRequests:
    """Takes a rollout's items in order. Each request is stored as what it adds to the one before."""

    def __init__(self) -> None:
        self._has_tools = False  # only then is there enough for a request
        self._has_prompt = False
        self._new_items: list[Json] = []
        self._shared_length = 0  # how much of the last request begins the next one

    def add_item(self, item: Json) -> None:
        self._has_tools = self._has_tools or item.get("type") == "additional_tools"
        kinds = as_dict(item.get("internal_chat_message_metadata_passthrough")).get("content_item_kinds")
        self._has_prompt = self._has_prompt or kinds == ["model.base_instructions"]
        self._new_items.append(item)

    def checkpoint(self) -> "Callable[[], RolloutRequests]":
        """Return a function that gives the requests as they stand now. Copying the items waits for a rollback."""
        saved, item_count = copy.copy(self), len(self._new_items)

        def restore() -> RolloutRequests:
            saved._new_items = saved._new_items[:item_count]
            return saved

        return restore

    def restart(self, items: list[Json]) -> None:
        """Replace the history, as a compaction does."""
        self._has_tools = self._has_prompt = False
        self._new_items, self._shared_length = [], 0
        for item in items:
            self.add_item(item)

    def next_request(self, model: str, header: Json, effort: str) -> Wire | None:
        """The request that the next item answers. It copies from the last one returned, whose step is its base."""
        if not self._has_tools or not model:
            return None
        items = ",".join(json.dumps(item) for item in self._new_items)
        pieces: list[BodyPiece] = []
        if self._shared_length:
            pieces.append((0, self._shared_length))
            added = f",{items}" if items else ""
        else:
            added = _OPENING + items
        self._shared_length += len(added)  # which is ASCII
        self._new_items = []
        fields: Json = {"model": model, **_FIXED_FIELDS}
        if effort:
            fields["reasoning"] = {"effort": effort}
        if not self._has_prompt:
            fields["instructions"] = as_text(as_dict(header.get("base_instructions")).get("text"))
        pieces.append(f"{added}],{json.dumps(fields).removeprefix('{')}")
        return Wire(request=RecordedBody(pieces), headers=_HEADERS, format="responses", partial=True)


def server_of(header: Json) -> str:
    """The `Endpoint.server` of a rollout. It names only its provider, so no server but OpenAI's is known."""
    return server_id(DEFAULT_BASE_URLS["OPENAI_BASE_URL"]) if header.get("model_provider") == "openai" else ""
