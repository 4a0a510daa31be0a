"""Works out what a reply cost: each count in its usage, times the model's rate for it.

The rates come from genai-prices. That library prices only a whole usage and takes 0.2 ms to do so, which is too slow
for a transcript with thousands of replies. So the rates are derived from a few made-up usages, and cached.
"""

import math
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from workbench.session.spec import model_name
from workbench.session.spend import billed_usages, prompt_tokens
from workbench.util.json_fields import Json, as_amount, as_count, as_dict, as_text

if TYPE_CHECKING:
    from workbench.agent.settings import Price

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


def own_price(model: str, prices: Mapping[str, "Price"]) -> "Price | None":
    """Return the price that the user's settings give a model, with its provider's prefix or without."""
    return prices.get(model) or prices.get(model_name(model))


def stated_cost(usage: Json) -> float | None:
    """Return the dollars that the server itself gives in a usage, as OpenRouter and xAI do."""
    cost = as_amount(usage.get("cost"))
    if cost is not None and usage.get("is_byok"):  # that is only OpenRouter's fee: the provider bills the rest
        return cost + (as_amount(as_dict(usage.get("cost_details")).get("upstream_inference_cost")) or 0)
    if ticks := as_count(usage.get("cost_in_usd_ticks")):
        return ticks / 1e10
    return cost


def cost_of(model: str, usage: Json, price: "Price | None" = None) -> float | None:
    """Return the dollars that a Messages API `usage` costs: as the server states, at `price`, or at the known price.

    Returns None if there is none of these, or if the usage is empty.
    """
    stated = stated_cost(usage)
    if stated is not None:
        return stated
    model = model_name(model)
    if not usage or not (price or _is_priced(model)):
        return None
    total = 0.0
    for part in billed_usages(usage):
        own_model = as_text(part.get("model"))  # an advisor's
        size = max(1, math.ceil(prompt_tokens(part) / _PROMPT_SIZE_STEP)) * _PROMPT_SIZE_STEP
        if _is_priced(own_model):
            total += _charge(part, _unit_prices(own_model, size))
        elif price:
            total += _charge(part, _from_settings(price))
        else:
            total += _charge(part, _unit_prices(model, size))
    return total


def _is_priced(model: str) -> bool:
    return bool(model) and model.isascii() and has_price(model)


def _from_settings(price: "Price") -> _UnitPrices:
    cache_read = price.input if price.cache_read is None else price.cache_read
    cache_write = price.input if price.cache_write is None else price.cache_write
    per_million = (price.input, cache_read, cache_write, cache_write, price.output, 0)
    return _UnitPrices(*(rate / 1e6 for rate in per_million))


def _charge(usage: Json, prices: _UnitPrices) -> float:
    uncached = as_count(usage.get("input_tokens"))
    cache_read = as_count(usage.get("cache_read_input_tokens"))
    cache_written = as_count(usage.get("cache_creation_input_tokens"))
    written_for_1h = min(cache_written, as_count(as_dict(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")))
    output = as_count(usage.get("output_tokens"))
    web_searches = as_count(as_dict(usage.get("server_tool_use")).get("web_search_requests"))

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
        calc_price(Usage(), model_name(model))
    except LookupError:
        return False
    return True


@cache
def _unit_prices(model: str, count: int) -> _UnitPrices:
    """Derive a model's rates at one prompt size, by pricing usages that have `count` tokens of one kind each."""
    from genai_prices import calc_price, extract_usage

    def per_unit(**counts: object) -> float:
        usage = {"input_tokens": 0, "output_tokens": 0, **counts}
        try:
            # The model named here only selects the format of the usage.
            parsed = extract_usage({"model": "claude-sonnet-5-6", "usage": usage}, provider_id="anthropic").usage
            cost = float(calc_price(parsed, model).total_price)
        except (LookupError, ValueError):
            return 0
        return cost / count if math.isfinite(cost) else 0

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
