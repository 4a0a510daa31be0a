"""How much an experiment may spend."""

import asyncio
import math
import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from workbench.agent.settings import Price
from workbench.errors import InputError
from workbench.providers.backend import OFFLINE
from workbench.providers.forecast import TYPICAL_OUTPUT_TOKENS, CallForecast
from workbench.providers.prices import cost_of, own_price
from workbench.session.cache_marks import SHORTEST_CACHED_TOKENS, is_cached
from workbench.session.request import Request
from workbench.session.spend import Spend, dollars
from workbench.session.steps import Reply
from workbench.util.json_fields import as_count

Prices = Mapping[str, Price]  # the user's own, from the settings


@dataclass(frozen=True)
class CostEstimate:
    """What some trials are expected to take. Whether a cache is hit cannot be known ahead, so its text is a range."""

    calls: int = 0
    dollars: float | None = 0.0  # with no help from the prompt cache. None if a model has no known price
    saving: float = 0.0  # dollars, if every call reads from the cache all that it shares with others
    first_saving: float = 0.0  # the part of that which is lost, since one call has to fill the cache

    @classmethod
    def of(
        cls, model: str, input_tokens: int, prices: Prices, *, shared_tokens: int = 0, like: Sequence[Reply] = ()
    ) -> "CostEstimate":
        """One call. `shared_tokens` of its input can be cached, and it writes as much as the replies `like` did."""
        if model == OFFLINE:
            return cls(1)
        price = own_price(model, prices)
        usage = {"input_tokens": input_tokens, "output_tokens": _output_tokens(like)}
        whole = cost_of(model, usage, price)
        if whole is None or shared_tokens < SHORTEST_CACHED_TOKENS:
            return cls(1, whole)
        usage |= {"input_tokens": input_tokens - shared_tokens, "cache_read_input_tokens": shared_tokens}
        saving = max(0.0, whole - (cost_of(model, usage, price) or 0))
        return cls(1, whole, saving, saving)

    @classmethod
    def of_request(
        cls, request: Request, prices: Prices, model: str = "", like: Sequence[Reply] = ()
    ) -> "CostEstimate":
        """One call of a request that is sent many times, to `model` if that is not its own."""
        shared_tokens = request.tokens if is_cached(request) else 0
        return cls.of(model or request.model, request.tokens, prices, shared_tokens=shared_tokens, like=like)

    @property
    def least_dollars(self) -> float | None:
        """The cost with all the help that the cache can give."""
        return None if self.dollars is None else self.dollars - self.saving + self.first_saving

    def __str__(self) -> str:
        least, most = dollars(self.least_dollars), dollars(self.dollars)
        return most if least == most else f"{least} to {most}"

    def __add__(self, other: "CostEstimate") -> "CostEstimate":
        if self.dollars is None or other.dollars is None:
            return CostEstimate(self.calls + other.calls, None)
        return CostEstimate(
            self.calls + other.calls,
            self.dollars + other.dollars,
            self.saving + other.saving,
            max(self.first_saving, other.first_saving),
        )

    def __mul__(self, times: int) -> "CostEstimate":
        if not times:
            return CostEstimate()
        if self.dollars is None:
            return CostEstimate(self.calls * times, None)
        return CostEstimate(self.calls * times, self.dollars * times, self.saving * times, self.first_saving)


def _output_tokens(replies: Sequence[Reply]) -> int:
    """The mean of these replies, or a typical count if none of them has one."""
    counts = [as_count(reply.usage.get("output_tokens")) for reply in replies]
    known = [count for count in counts if count]
    return sum(known) // len(known) if known else TYPICAL_OUTPUT_TOKENS


class BudgetUsedUp(Exception):
    """A call was not made, because the budget does not cover it."""


@dataclass
class Budget:
    """A limit in dollars or in model calls, or with neither no limit.

    A call is made only if the dollars cover its likely cost, and the most that the calls under way can cost. So the
    limit can be passed only by the last call, and only by as much as that costs more than was likely.
    """

    dollars: float | None = None
    calls: int | None = None
    spent: Spend = field(default_factory=Spend)
    _costliest: Reply | None = field(default=None, init=False, repr=False)
    _refused_dollars: float = field(default=0, init=False, repr=False)  # the likely cost of a call that did not fit
    _reserved: list[float] = field(default_factory=list, init=False, repr=False)  # for each call under way
    _call_ended: asyncio.Event = field(default_factory=asyncio.Event, init=False, repr=False, compare=False)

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

    def used_up(self) -> str | None:
        """The reason why no more may be spent, or None."""
        if self.calls is not None and self.spent.model_calls >= self.calls:
            return f"The budget of {self} is used up."
        if self.dollars is None:
            return None
        if self.spent.unpriced:
            return "The model has no known price, so a budget in dollars cannot be enforced. Give it in model calls."
        if self._refused_dollars:
            return f"The budget of {self} is used up: the next call may cost {dollars(self._refused_dollars)}."
        if self.spent.cost >= self.dollars:
            return f"The budget of {self} is used up."
        return None

    def count(self, reply: Reply) -> None:
        """Add a reply to what is spent."""
        self.spent.add(reply)
        if reply.origin == "live" and (self._costliest is None or (reply.cost or 0) > (self._costliest.cost or 0)):
            self._costliest = reply

    def allows(self, request: Request, prices: Prices) -> bool:
        """Whether what is left pays for this call. After a no, `used_up` gives the reason."""
        if self.dollars is not None and not self.used_up():
            likely = CallForecast(request, prices, self._costliest).likely()
            if self.spent.cost + likely > self.dollars:
                self._refused_dollars = likely
        return not self.used_up()

    @asynccontextmanager
    async def reserved(self, request: Request, prices: Prices) -> AsyncIterator[None]:
        """Wait until a call may run beside those under way, and `count` it inside. Raises BudgetUsedUp."""
        while self._reserved and not self._has_room_for(request, prices):
            self._call_ended.clear()
            await self._call_ended.wait()
        if not self.allows(request, prices):
            raise BudgetUsedUp
        most = None
        if self.dollars is not None and self._costliest:  # the first call goes alone, to show what one costs
            most = CallForecast(request, prices, self._costliest).most()
        reservation = math.inf if most is None else most
        self._reserved.append(reservation)
        try:
            yield
        finally:
            self._reserved.remove(reservation)
            self._call_ended.set()

    def _has_room_for(self, request: Request, prices: Prices) -> bool:
        if self.calls is not None:
            return self.spent.model_calls + len(self._reserved) < self.calls
        if self.dollars is not None:
            left = self.dollars - self.spent.cost - sum(self._reserved)
            return left >= 0 and CallForecast(request, prices, self._costliest).is_within(left)
        return True
