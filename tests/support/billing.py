"""Prompt caching as the API bills it, for a scripted model of the test server."""

import hashlib
import json
import time

from tests.support.api import Say, text
from tests.support.rules import _plain, blocks_of

SHORTEST_CACHED_TOKENS = 512
LOOK_BACK_BLOCKS = 20


def billed(answer, seconds_to_begin=0.1):
    """A model that says `answer`. An entry is written only at a mark, and is readable once that answer has begun."""
    entries = set()

    def model(body):
        blocks = [*body.get("tools", []), *blocks_of(body.get("system", []))]
        blocks += [block for message in body["messages"] for block in blocks_of(message["content"])]
        marks = {n for n, block in enumerate(blocks) if "cache_control" in block}
        if "cache_control" in body:
            marks.add(len(blocks) - 1)
        assert len(marks) <= 4

        digest, total, prefixes = hashlib.sha256(body["model"].encode()), 0, []
        for block in blocks:
            encoded = json.dumps(_plain(block)).encode()
            digest.update(encoded)
            total += len(encoded) // 4
            prefixes.append((total, digest.hexdigest()))
        in_reach = [prefix for n in marks for prefix in prefixes[max(0, n - LOOK_BACK_BLOCKS) : n + 1]]
        read = max((tokens for tokens, key in in_reach if key in entries), default=0)
        marked = [prefixes[n] for n in marks if prefixes[n][0] >= SHORTEST_CACHED_TOKENS]
        written = max((tokens for tokens, _ in marked), default=read) - read

        time.sleep(seconds_to_begin)
        entries.update(key for _, key in marked)
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written, "output_tokens": 20}
        return Say([text(answer)], usage=usage | {"input_tokens": total - read - written})

    return model
