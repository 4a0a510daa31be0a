"""What a call may cost, worked out before it is sent, so that a limit in dollars is kept and not just noticed."""

from collections.abc import Mapping
from typing import NamedTuple

from workbench.agent.settings import Price
from workbench.providers.backend import OFFLINE
from workbench.providers.prices import cost_of, own_price
from workbench.session.request import Request
from workbench.session.spec import DEFAULT_MAX_TOKENS
from workbench.session.spend import estimate_tokens
from workbench.session.steps import Reply
from workbench.util.json_fields import as_count

TYPICAL_OUTPUT_TOKENS = 300
_GENEROUS_TOKENS = 2**17  # more than most requests have


class CallForecast(NamedTuple):
    """One call, judged by its request and by an earlier reply, if there is one. It counts on no cache hit."""

    request: Request
    prices: Mapping[str, Price]  # the user's own
    earlier: Reply | None

    def likely(self) -> float:
        """The dollars if it writes as much as the earlier reply did. Never less than that one cost."""
        return self._likely_for(self.request.tokens)

    def is_within(self, dollars: float) -> bool:
        """Whether the likely cost is no more than this."""
        # This runs before every call. Searching the body for images is slow, and so is pricing a size not seen before.
        generous_tokens = max(_GENEROUS_TOKENS, 2 ** estimate_tokens(len(self.request.body)).bit_length())
        return self._likely_for(generous_tokens) <= dollars or self.likely() <= dollars

    def most(self) -> float | None:
        """The dollars if it writes all that `max_tokens` allows. None if the model has no known price."""
        longest = self._priced(0, as_count(self.request.data.get("max_tokens")) or DEFAULT_MAX_TOKENS)
        return None if longest is None else self.likely() + longest

    def _likely_for(self, input_tokens: int) -> float:
        if self.earlier is None:
            return self._priced(input_tokens, TYPICAL_OUTPUT_TOKENS) or 0
        output_tokens = as_count(self.earlier.usage.get("output_tokens"))
        return max(self._priced(input_tokens, output_tokens) or 0, self.earlier.cost or 0)

    def _priced(self, input_tokens: int, output_tokens: int) -> float | None:
        model = self.request.model
        if model == OFFLINE:
            return 0
        input_kind = "cache_creation_input_tokens" if "claude" in model else "input_tokens"  # the costliest there is
        usage = {input_kind: input_tokens, "output_tokens": output_tokens}
        return cost_of(model, usage, own_price(model, self.prices))
