"""Works out what a reply cost: each count in its usage, times the model's rate for it.

The rates come from genai-prices. That library prices only a whole usage and takes 0.2 ms to do so, which is too slow
for a transcript with thousands of replies. So the rates are derived from a few made-up usages, and cached.
"""

import math
from functools import cache
from typing import NamedTuple

from workbench.util.json_fields import Json, as_count, as_dict

# Some models charge more for long prompts. Every such threshold is a multiple of this many tokens.
_PROMPT_SIZE_STEP = 4000


class _UnitPrices(NamedTuple):
    """Dollars for one token of each kind, and for one web search."""

    input: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float
    web_search: float


def cost_of(model: str, usage: Json) -> float | None:
    """Return the dollars that a Messages API `usage` costs, or None if it is empty or the model has no known price."""
    if not usage or not model or not model.isascii() or not has_price(model):
        return None
    uncached = as_count(usage.get("input_tokens"))
    cache_read = as_count(usage.get("cache_read_input_tokens"))
    cache_written = as_count(usage.get("cache_creation_input_tokens"))
    written_for_1h = min(cache_written, as_count(as_dict(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")))
    output = as_count(usage.get("output_tokens"))
    web_searches = as_count(as_dict(usage.get("server_tool_use")).get("web_search_requests"))

    size_steps = max(1, math.ceil((uncached + cache_read + cache_written) / _PROMPT_SIZE_STEP))
    prices = _unit_prices(model, size_steps * _PROMPT_SIZE_STEP)
    charges = [
        uncached * prices.input,
        cache_read * prices.cache_read,
        (cache_written - written_for_1h) * prices.cache_write,
        written_for_1h * prices.cache_write_1h,
        output * prices.output,
        web_searches * prices.web_search,
    ]
    return sum(charges)


@cache
def has_price(model: str) -> bool:
    """Return whether the model's price is known."""
    from genai_prices import Usage, calc_price  # slow to import

    try:
        calc_price(Usage(), model)
    except LookupError:
        return False
    return True


@cache
def _unit_prices(model: str, prompt_tokens: int) -> _UnitPrices:
    """Derive a model's rates at one prompt size, by pricing usages that have `prompt_tokens` of one kind each."""
    from genai_prices import calc_price, extract_usage

    def per_unit(**counts: object) -> float:
        usage = {"input_tokens": 0, "output_tokens": 0, **counts}
        try:
            # The model named here only selects the format of the usage.
            parsed = extract_usage({"model": "claude-sonnet-5-6", "usage": usage}, provider_id="anthropic").usage
            cost = float(calc_price(parsed, model).total_price)
        except (LookupError, ValueError):
            return 0
        return cost / prompt_tokens if math.isfinite(cost) else 0

    count = prompt_tokens
    input_price = per_unit(input_tokens=count)
    # Output and searches are priced beside a prompt, since its size decides their rate. Its price is then taken off.
    input_and_output = per_unit(input_tokens=count, output_tokens=count)
    input_and_search = per_unit(input_tokens=count, server_tool_use={"web_search_requests": count})
    return _UnitPrices(
        input=input_price,
        cache_read=per_unit(cache_read_input_tokens=count),
        cache_write=per_unit(cache_creation_input_tokens=count),
        cache_write_1h=per_unit(cache_creation_input_tokens=count, cache_creation={"ephemeral_1h_input_tokens": count}),
        output=max(0.0, input_and_output - input_price),
        web_search=max(0.0, input_and_search - input_price),
    )
