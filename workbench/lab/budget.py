"""How much an experiment may spend."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from workbench.agent.settings import Price
from workbench.errors import InputError
from workbench.providers.backend import OFFLINE
from workbench.providers.prices import cost_of
from workbench.session.spec import model_name
from workbench.session.spend import Spend, dollars

TYPICAL_OUTPUT_TOKENS = 300
Prices = Mapping[str, Price]  # the user's own, from the settings


@dataclass(frozen=True)
class CostEstimate:
    """What some trials are expected to take."""

    calls: int = 0
    dollars: float | None = 0.0  # None if a model has no known price

    @classmethod
    def of(cls, model: str, input_tokens: int, calls: int, prices: Prices) -> "CostEstimate":
        price = prices.get(model) or prices.get(model_name(model))
        return cls(calls, estimate_cost(model, input_tokens, calls, price))

    def __add__(self, other: "CostEstimate") -> "CostEstimate":
        if self.dollars is None or other.dollars is None:
            return CostEstimate(self.calls + other.calls, None)
        return CostEstimate(self.calls + other.calls, self.dollars + other.dollars)

    def __mul__(self, times: int) -> "CostEstimate":
        return CostEstimate(self.calls * times, None if self.dollars is None else self.dollars * times)


@dataclass
class Budget:
    """A limit in dollars or in model calls, or with neither no limit. It is checked before each call.

    The last call may go over a limit in dollars.
    """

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

    def covers(self, trials: Collection[CostEstimate]) -> bool:
        """Whether what is left should pay for all these trials."""
        if self.calls is not None:
            return self.spent.model_calls + sum(trial.calls for trial in trials) <= self.calls
        if self.dollars is not None:
            total = sum(trials, CostEstimate()).dollars
            return total is not None and self.spent.cost + total <= self.dollars
        return True

    def used_up(self, under_way: int = 0) -> str | None:
        """The reason why no more may be spent, or None. `under_way` counts calls that have not finished yet."""
        if self.dollars is not None and self.spent.unpriced:
            return "The model has no known price, so a budget in dollars cannot be enforced. Give it in model calls."
        if self.calls is not None and self.spent.model_calls + under_way >= self.calls:
            return f"The budget of {self} is used up."
        if self.dollars is not None and self.spent.cost >= self.dollars:
            return f"The budget of {self} is used up."
        return None


def estimate_cost(model: str, input_tokens: int, calls: int, price: Price | None = None) -> float | None:
    """The cost in dollars of `calls` model calls without prompt caching. None if the model has no known price."""
    if model == OFFLINE:
        return 0.0
    cost = cost_of(model, {"input_tokens": input_tokens, "output_tokens": TYPICAL_OUTPUT_TOKENS}, price)
    return None if cost is None else cost * calls
