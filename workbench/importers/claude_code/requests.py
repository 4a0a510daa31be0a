"""Recovers the requests that Claude Code sent, from the `api-request` rows of its transcript.

A request row names its system prompt and tools, and each of its messages, by a hash. A message has a row of its own
(a "blob") only where it differs from what the conversation's rows say. The hash proves that we found the right one.
"""

import hashlib
from collections import defaultdict
from contextlib import suppress
from functools import cached_property

from workbench.session.steps import canonical, text_blocks
from workbench.session.values import encode_json
from workbench.session.wire import BodyPiece, RecordedBody, Wire, pieces_of
from workbench.util.align import common_start
from workbench.util.json_fields import Json, as_count, as_dict, as_dicts, as_list, as_text

_API_VERSION = "2023-06-01"  # the rows do not say, and this is the one that Claude Code sends

CacheMark = tuple[list[object], object]  # the path to a block, and its `cache_control`


class _NotRecorded(Exception):
    """A row that a request refers to is missing or damaged."""


class RequestLog:
    """What one file says about the requests that were sent."""

    def __init__(self) -> None:
        self.requests: dict[str, Json] = {}  # by id
        self.shapes: dict[str, Json] = {}  # the system prompt and tools, by hash
        self._blobs: dict[str, Json] = {}  # by hash
        # Both by the id of a reply: its own blocks, and those that followed it.
        self._reply_blocks: defaultdict[str, list[Json]] = defaultdict(list)
        self._user_blocks: defaultdict[str, list[Json]] = defaultdict(list)
        self._last_reply_id = ""

    def add_row(self, row: Json) -> None:
        """Take what a row of any type says about requests."""
        match row.get("type"):
            case "assistant":
                self._last_reply_id = as_text(row["message"].get("id"))
                self._reply_blocks[self._last_reply_id] += _blocks_in(row["message"])
            case "user":
                self._user_blocks[self._last_reply_id] += _blocks_in(row["message"])
            case "api-request":
                self.requests.setdefault(as_text(row.get("id")), row)
            case "api-request-shape":
                self.shapes[as_text(row.get("shapeHash"))] = as_dict(row.get("shape"))
            case "api-request-blob":
                self._blobs[as_text(row.get("hash"))] = as_dict(row.get("message"))

    @cached_property
    def messages(self) -> dict[str, Json]:
        """Every message that a request may name, by hash. Use it only after the last row was added."""
        found = [{"role": "assistant", "content": blocks} for blocks in self._reply_blocks.values()]
        for blocks in self._user_blocks.values():
            results_first = sorted(blocks, key=lambda block: block.get("type") != "tool_result")
            found.append({"role": "user", "content": results_first})
        by_hash: dict[str, Json] = {}
        for message in found:
            with suppress(UnicodeEncodeError):  # a lone surrogate
                by_hash[hashlib.sha256(canonical(message)).hexdigest()] = message
        return by_hash | self._blobs


def _blocks_in(message: Json) -> list[Json]:
    content = message["content"]
    return text_blocks(content) if isinstance(content, str) else as_dicts(content)


class WireEncoder:
    """Stores one agent's requests in turn, each as its difference from the last, in time that depends on that alone."""

    def __init__(self, log: RequestLog) -> None:
        self._log = log
        # Of the request that was stored last:
        self._step_id = 0
        self._request_id = ""
        self._opening_key: object = None
        self._hashes: list[str] = []
        self._first_marked = 0  # the index of its first message with a cache mark
        self._parts: list[bytes] = []  # its body: the opening, each message, and the closing
        self._size = 0

    def wire_for(self, request_id: str) -> Json | None:
        """Return a reply's `wire`, or None if its request is not all in the file. Call `stored_as` after adding it."""
        row = self._log.requests.get(request_id)
        if row is None:
            return None
        try:
            pieces = self._encode(row)
        except _NotRecorded:
            return None
        self._request_id = request_id
        betas = ",".join(as_text(beta) for beta in as_list(as_dict(row.get("params")).get("betas")))
        headers = {"anthropic-version": _API_VERSION}
        if betas:
            headers["anthropic-beta"] = betas
        return Wire(request=RecordedBody(pieces, self._step_id), headers=headers).stored()

    def stored_as(self, step_id: int) -> None:
        """Note the step that holds the latest wire."""
        self._step_id = step_id

    def _encode(self, row: Json) -> list[BodyPiece]:
        hashes, same_count = self._message_hashes(row)
        params = as_dict(row.get("params"))
        shape_marks, marks_by_message = _cache_marks(row)
        first_marked = min(marks_by_message, default=len(hashes))
        opening_key = (params.get("model"), row.get("shapeHash"), shape_marks)

        if opening_key == self._opening_key:
            first_new = min(same_count, first_marked, self._first_marked)
            kept_parts = 1 + first_new
            new_parts = []
        else:
            first_new = 0
            kept_parts = 0
            shape = _marked(_find(self._log.shapes, as_text(row.get("shapeHash"))), shape_marks)
            new_parts = [encode_json({"model": params.get("model")} | shape).removesuffix(b"}") + b',"messages":[']
        for index in range(first_new, len(hashes)):
            message = _marked(_find(self._log.messages, hashes[index]), marks_by_message.get(index, []))
            new_parts.append(b"," + encode_json(message) if index else encode_json(message))
        options = {name: value for name, value in params.items() if name not in ("model", "betas")}
        new_parts.append(b"]," + encode_json(options | {"stream": True}).removeprefix(b"{"))

        self._opening_key = opening_key
        self._hashes = hashes
        self._first_marked = first_marked
        return self._replace_parts(kept_parts, new_parts)

    def _replace_parts(self, kept_parts: int, new_parts: list[bytes]) -> list[BodyPiece]:
        """Change the end of the last body, and describe the new body in terms of the old."""
        old_end = b"".join(self._parts[kept_parts:])
        new_end = b"".join(new_parts)
        kept_bytes = self._size - len(old_end)
        self._parts[kept_parts:] = new_parts
        self._size = kept_bytes + len(new_end)
        pieces: list[BodyPiece] = [(0, kept_bytes)] if kept_bytes else []
        for piece in pieces_of(new_end, old_end):
            pieces.append(piece if isinstance(piece, str) else (kept_bytes + piece[0], piece[1]))
        return pieces

    def _message_hashes(self, row: Json) -> tuple[list[str], int]:
        """Return the hashes of a request's messages, and how many of the first ones the last request had too."""
        if as_dict(row.get("thread")).get("type", "none") != "none":  # the server kept some of the messages
            raise _NotRecorded
        chain = [row]  # the request and its bases, back to the last one stored or to one that has no base
        while chain[-1].get("base") and chain[-1]["base"] != self._request_id:
            if len(chain) > len(self._log.requests):  # a loop
                raise _NotRecorded
            chain.append(_find(self._log.requests, as_text(chain[-1]["base"])))
        follows_last = bool(chain[-1].get("base"))
        hashes = self._hashes if follows_last else []
        for request in reversed(chain):
            keep = as_count(request.get("keep"))
            if keep > len(hashes):
                raise _NotRecorded
            hashes = hashes[:keep] + [as_text(each) for each in as_list(request.get("tail"))]
        if not hashes:
            raise _NotRecorded
        if follows_last:
            return hashes, min(as_count(request.get("keep")) for request in chain)
        return hashes, common_start(hashes, self._hashes)


def _find(by_name: dict[str, Json], name: str) -> Json:
    if name not in by_name:
        raise _NotRecorded
    return by_name[name]


def _cache_marks(row: Json) -> tuple[list[CacheMark], dict[int, list[CacheMark]]]:
    """Return the marks in the system prompt and tools, and those in each message by its index."""
    in_shape: list[CacheMark] = []
    by_message: dict[int, list[CacheMark]] = {}
    for mark in as_dicts(row.get("cacheControl")):
        match as_list(mark.get("path")):
            case ["messages", int(index), *path] if index >= 0:
                by_message.setdefault(index, []).append((path, mark.get("value")))
            case path:
                in_shape.append((path, mark.get("value")))
    return in_shape, by_message


def _marked(value: Json, marks: list[CacheMark]) -> Json:
    """Return a copy of a message or a shape with its cache marks, which Claude Code stores apart."""
    for path, control in marks:
        match path:
            case [str(field), int(index)]:
                stored = value.get(field)
                blocks = text_blocks(stored) if isinstance(stored, str) else as_dicts(stored)
                if not 0 <= index < len(blocks):
                    raise _NotRecorded
                value = value | {
                    field: [*blocks[:index], blocks[index] | {"cache_control": control}, *blocks[index + 1 :]]
                }
            case _:
                raise _NotRecorded
    return value
