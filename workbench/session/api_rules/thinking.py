"""When a thinking block can be sent back.

A thinking block's signature covers the system prompt, the tools and every block before it. The API refuses the
block once any of those has changed, and a block that one request left out must stay out of all later ones.
"""

from collections.abc import Hashable, Iterable

from workbench.session.api_rules.blocks import is_blank
from workbench.session.paths import Steps
from workbench.session.steps import THINKING_TYPES, Reply, Stop
from workbench.util.json_fields import Json, as_dict


def banned_thinking(steps: Steps) -> set[str]:
    """Return the prefixes of the replies whose thinking an earlier request left out, or the API rejected."""
    banned: set[str] = set()
    replies: list[Reply] = []
    for step in steps:
        if type(step) is Reply:
            replies.append(step)
            banned.update(step.dropped)
        elif type(step) is Stop and step.reason == "thinking_rejected":
            banned.update(reply.prefix for reply in replies if reply.prefix)
    return banned


def with_valid_thinking(reply: Reply, blocks: list[Json], prefix: str, banned: set[str]) -> list[Json]:
    """Return `blocks`, the repaired content of `reply`, without the thinking that the API would refuse.

    `prefix` is the hash of all that is sent before the reply.
    """
    unchanged_so_far = reply.prefix == prefix and reply.prefix not in banned
    kept = []
    # The API can produce blank text before thinking but refuses to take it back, so no signature covers it.
    as_received = (block for block in reply.content if not is_blank(block))
    for block, received in zip(blocks, as_received, strict=False):
        unchanged_so_far = unchanged_so_far and block == received
        signature = block.get("signature") or block.get("data")
        if block.get("type") not in THINKING_TYPES or (unchanged_so_far and signature):
            kept.append(block)
    while kept and kept[-1].get("type") in THINKING_TYPES:  # a message cannot end in thinking
        kept.pop()
    return kept


def without_thinking_after_edit(original: list[Json], edited: list[Json]) -> list[Json]:
    """Return a reply's edited content without the thinking that follows its first changed block."""
    for position, (old, new) in enumerate(zip(original, edited, strict=False)):
        if old != new:
            rest = [block for block in edited[position:] if block.get("type") not in THINKING_TYPES]
            return edited[:position] + rest
    return edited


class ThinkingSignatures:
    """Tracks which edits of the system prompt each thinking block of an attached program was signed under.

    The program resends all of its thinking, including the blocks that an edit has made invalid.
    """

    def __init__(self) -> None:
        self._signed_under: dict[str, tuple[Hashable, ...]] = {}

    def record(self, signatures: Iterable[str], prompt_edits: tuple[Hashable, ...]) -> None:
        """Remember that these signatures came in reply to a prompt with these edits."""
        if prompt_edits:
            self._signed_under |= dict.fromkeys(signatures, prompt_edits)

    def invalid(self, signatures: Iterable[str], prompt_edits: tuple[Hashable, ...], thinking: object) -> set[str]:
        """Return the signatures to leave out of a request with these edits and this `thinking` setting."""
        # Models that take a thinking budget do not check the prefix, and want their last thinking back.
        if as_dict(thinking).get("type") == "enabled":
            return set()
        return {signature for signature in signatures if self._signed_under.get(signature, ()) != prompt_edits}
