"""Prompt caching for requests that begin alike, as those of an experiment do."""

from typing import TYPE_CHECKING

from workbench.session.spend import estimate_tokens
from workbench.session.steps import canonical, text_blocks
from workbench.util.json_fields import Json

if TYPE_CHECKING:
    from workbench.session.request import Request

SHORTEST_CACHED_TOKENS = 512  # no model caches a shorter prefix


def with_cache_mark(preamble: Json) -> Json:
    """Mark the end of a request's "tools" and "system", so that requests with other messages can read them cached.

    One that is too short to be cached, or has a mark already, is returned as it is.
    """
    encoded = canonical(preamble)
    if estimate_tokens(len(encoded)) < SHORTEST_CACHED_TOKENS or b'"cache_control":' in encoded:
        return preamble
    last_part = "system" if preamble.get("system") else "tools"  # the cache holds the tools first
    part = preamble[last_part]
    *blocks, last = text_blocks(part) if isinstance(part, str) else part
    return preamble | {last_part: [*blocks, last | {"cache_control": {"type": "ephemeral"}}]}


def is_cached(request: "Request") -> bool:
    """Whether a request asks for the prompt cache, and is long enough to get it."""
    return b'"cache_control":' in request.body and estimate_tokens(len(request.body)) >= SHORTEST_CACHED_TOKENS


def shared_prefixes(request: "Request") -> list[int]:
    """Hashes of what other requests may share with this one: all before its messages, and the whole if it is cached."""
    preamble, _, _ = request.body.partition(b',"messages":[')
    prefixes = [preamble, request.body] if is_cached(request) else [preamble]
    return list(dict.fromkeys(map(hash, prefixes)))
