"""Counting and formatting tokens and dollars."""

import math
from collections.abc import Iterable

from msgspec import Struct

from workbench.session.steps import Reply, Step
from workbench.util.json_fields import Json, as_dicts

CHARS_PER_TOKEN = 4
IMAGE_TOKENS = 1600  # an image is billed by its area, not by its bytes
_PDF_PAGE_TOKENS = 2500  # each page is billed as its text and as an image
_PDF_PAGE_BYTES = 100_000  # of base64, for a typical page
_SEPARATE_ITERATIONS = ("compaction", "advisor_message")  # their tokens are not in a usage's own counts


class Spend(Struct):
    """A running total of model calls, tokens and cost."""

    model_calls: int = 0
    input_tokens: int = 0  # cached ones included
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0  # of the calls that have a price
    unpriced: int = 0  # model calls with no known price
    unpriced_tokens: int = 0  # of those calls; an estimate where the server gave no count

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def dollars(self) -> str:
        """The cost as text, which says so if part of it is unknown."""
        if not self.unpriced:
            return dollars(self.cost)
        return f"{dollars(self.cost)} + unknown" if self.cost else dollars(None)

    def add(self, step: Step) -> None:
        """Count a step if a model was asked for it. Edits and reuses are free."""
        if not isinstance(step, Reply) or step.origin != "live":
            return
        self.model_calls += 1
        tokens = self._add_usage(step.usage) if step.usage else 0
        if step.cost is None:
            self.unpriced += 1
            self.unpriced_tokens += tokens + step.estimated_tokens
        elif step.cost:
            self.cost += step.cost

    def _add_usage(self, usage: Json) -> int:
        """Count a reply's tokens, and return how many they were."""
        tokens_before = self.tokens
        for billed in billed_usages(usage):
            self.input_tokens += prompt_tokens(billed)
            self.cached_tokens += _count(billed, "cache_read_input_tokens")
            self.output_tokens += _count(billed, "output_tokens")
        return self.tokens - tokens_before


def billed_usages(usage: Json) -> list[Json]:
    """Return a usage, and those of its iterations that are billed on top of it."""
    if "iterations" not in usage:
        return [usage] if usage else []
    return [usage, *(each for each in as_dicts(usage["iterations"]) if each.get("type") in _SEPARATE_ITERATIONS)]


def prompt_tokens(usage: Json) -> int:
    """Return a usage's input tokens, cached ones included."""
    cached = _count(usage, "cache_read_input_tokens") + _count(usage, "cache_creation_input_tokens")
    return _count(usage, "input_tokens") + cached


def _count(usage: Json, key: str) -> int:
    """Read a token count. Anything that is not a plausible count, as in a damaged file, is 0."""
    count = usage.get(key)
    return count if isinstance(count, int) and 0 <= count < 2**53 else 0


def spend_of(steps: Iterable[Step]) -> Spend:
    """Total the model calls among `steps`."""
    spend = Spend()
    for step in steps:
        spend.add(step)
    return spend


def dollars(cost: float | None) -> str:
    """Format a cost, with three decimals if it is small. None is "unknown"."""
    if cost is None:
        return "unknown"
    if cost >= 0.1 or cost == 0:
        return f"${cost:.2f}"
    if cost >= 0.001:
        return f"${cost:.3f}"
    return "<$0.001"


def compact(count: float) -> str:
    """Format a count in a few characters, such as 2.1k."""
    if count >= 1e6:
        return f"{count / 1e6:.1f}M"
    if count >= 1e3:
        return f"{count / 1e3:.1f}k"
    return f"{count:.0f}"


def estimate_pdf_tokens(size: int) -> int:
    """A rough count for a PDF of so many bytes in base64. Most of those are fonts and pictures, and not text."""
    return _PDF_PAGE_TOKENS * (1 + size // _PDF_PAGE_BYTES)


def estimate_tokens(size: int) -> int:
    """Estimate the tokens in `size` bytes of UTF-8."""
    return math.ceil(size / CHARS_PER_TOKEN)
