"""How much an experiment may spend."""

import re
from dataclasses import dataclass, field

from workbench.errors import InputError
from workbench.providers.backend import OFFLINE
from workbench.providers.prices import cost_of
from workbench.session.spend import Spend, dollars

TYPICAL_OUTPUT_TOKENS = 300


@dataclass
class Budget:
    """A limit in dollars or in model calls. It is checked before each call, so the last one may go over."""

    dollars: float | None = None
    calls: int | None = None
    spent: Spend = field(default_factory=Spend)

    @classmethod
    def parse(cls, text: str) -> "Budget":
        """Read a budget as the user typed it: "40" is model calls, and "0.50" or "$2" is dollars."""
        if found := re.fullmatch(r"([0-9]{1,9})\s*(calls?)?", text.strip()):
            return cls(calls=int(found[1]))
        if found := re.fullmatch(r"\$([0-9]+\.?[0-9]*)|\$?([0-9]*\.[0-9]+)", text.strip()):
            return cls(dollars=float(found[1] or found[2]))
        raise InputError(f"Cannot read the budget {text!r}. Give dollars, as in 0.50, or model calls, as in 40.")

    def __str__(self) -> str:
        return f"{self.calls} model calls" if self.dollars is None else dollars(self.dollars)

    def used_up(self, under_way: int = 0) -> str | None:
        """The reason why no more may be spent, or None. `under_way` counts calls that have not finished yet."""
        if self.dollars is not None and self.spent.unpriced:
            return "The model has no known price, so a budget in dollars cannot be enforced. Give it in model calls."
        if self.calls is not None and self.spent.model_calls + under_way >= self.calls:
            return f"The budget of {self} is used up."
        if self.dollars is not None and self.spent.cost >= self.dollars:
            return f"The budget of {self} is used up."
        return None


def estimate_cost(model: str, input_tokens: int, calls: int) -> float | None:
    """The cost in dollars of `calls` model calls without prompt caching. None if the model has no known price."""
    if model == OFFLINE:
        return 0.0
    cost = cost_of(model, {"input_tokens": input_tokens, "output_tokens": TYPICAL_OUTPUT_TOKENS})
    return None if cost is None else cost * calls
