"""What a reply cost. A lookup takes 0.2 ms, so its rates are remembered."""

import math
from collections.abc import Callable
from functools import cache

from workbench.util.json_fields import Json, as_count, as_dict

# Rates step up with the size of the prompt, at multiples of this many tokens.
_BAND = 4000
_NOTHING = {"input_tokens": 0, "output_tokens": 0}
# For each thing that is charged, the usage of n of them beside a prompt of n tokens.
_METERS: dict[str, Callable[[int], Json]] = {
    "input": lambda n: {"input_tokens": n},
    "read": lambda n: {"cache_read_input_tokens": n},
    "write": lambda n: {"cache_creation_input_tokens": n},
    "long write": lambda n: {"cache_creation_input_tokens": n, "cache_creation": {"ephemeral_1h_input_tokens": n}},
    "output": lambda n: {"input_tokens": n, "output_tokens": n},
    "search": lambda n: {"input_tokens": n, "server_tool_use": {"web_search_requests": n}},
}


def cost_of(model: str, usage: Json) -> float | None:
    """In dollars, at the rates that `price` gives. None where the model has no known price."""
    if not usage or not model or not model.isascii() or not has_price(model):
        return None
    written = as_count(usage.get("cache_creation_input_tokens"))
    for_long = min(written, as_count(as_dict(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")))
    prompt = {
        "input": as_count(usage.get("input_tokens")),
        "read": as_count(usage.get("cache_read_input_tokens")),
        "write": written - for_long,
        "long write": for_long,
    }
    counts = prompt | {
        "output": as_count(usage.get("output_tokens")),
        "search": as_count(as_dict(usage.get("server_tool_use")).get("web_search_requests")),
    }
    size = max(1, -(-sum(prompt.values()) // _BAND)) * _BAND
    return sum((count * _rate(model, meter, size) for meter, count in counts.items() if count), 0.0)


@cache
def _rate(model: str, meter: str, prompt_size: int) -> float:
    rate = (price(model, _NOTHING | _METERS[meter](prompt_size)) or 0) / prompt_size
    return max(0, rate - _rate(model, "input", prompt_size)) if meter in ("output", "search") else rate


@cache
def has_price(model: str) -> bool:
    from genai_prices import Usage, calc_price  # slow to import

    try:
        calc_price(Usage(), model)
    except LookupError:
        return False
    return True


def price(model: str, usage: Json) -> float | None:
    """What a reply cost, from usage in the Messages API's form. None where the model has no known price."""
    if not usage or not has_price(model):
        return None
    from genai_prices import calc_price, extract_usage

    try:
        counted = extract_usage({"model": "claude-sonnet-5-6", "usage": usage}, provider_id="anthropic").usage
        cost = float(calc_price(counted, model).total_price)
    except (LookupError, ValueError):
        return None
    return cost if math.isfinite(cost) else None
