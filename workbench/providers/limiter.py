"""How many model calls run at once: a fixed number, or as many as the API's rate limits allow."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from workbench.providers.backend import ModelError

FIRST_LIMIT = 50
HIGHEST_LIMIT = 100
LONGEST_WAIT_SECONDS = 60  # a server that asks for more gets no retry


class RateLimiter:
    """The queue that every model call goes through.

    With no `fixed` limit it adapts as TCP does: a rate limit halves it, and successes raise it again.
    Either way, one `retry-after` holds every call.
    """

    def __init__(self, fixed: int | None) -> None:
        self._adapts = fixed is None
        self._window = float(fixed or FIRST_LIMIT)
        self._running = 0
        self._backoffs = 0
        self._held_until = 0.0
        self._slot_freed = asyncio.Event()

    @property
    def limit(self) -> int:
        """How many calls may run at once just now."""
        return int(self._window)

    @property
    def held_seconds(self) -> float:
        """What is left of the last `retry-after`."""
        return max(0, self._held_until - time.monotonic())

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Wait for a turn to make one call, and learn from how that call ends."""
        await self._wait_for_turn()
        self._running += 1
        backoffs_before = self._backoffs
        try:
            yield
        except ModelError as error:
            if error.retry_after and error.retry_after <= LONGEST_WAIT_SECONDS:
                self._held_until = max(self._held_until, time.monotonic() + error.retry_after)
            # Calls that were sent together are refused together, which is one signal and not many.
            if error.rate_limited and self._backoffs == backoffs_before:
                self._back_off()
            raise
        else:
            self._speed_up()
        finally:
            self._running -= 1
            self._slot_freed.set()

    def release_hold(self) -> None:
        """Forget the last `retry-after`. If the API is still busy, it says so again."""
        self._held_until = 0.0

    async def _wait_for_turn(self) -> None:
        while True:
            if self.held_seconds:
                await asyncio.sleep(self.held_seconds)
            elif self._running >= self.limit:
                self._slot_freed.clear()
                await self._slot_freed.wait()
            else:
                return

    def _back_off(self) -> None:
        if self._adapts:
            self._backoffs += 1
            self._window = max(1, self._window / 2)

    def _speed_up(self) -> None:
        if self._adapts:
            step = 1 / self._window if self._backoffs else 1  # gently, once the API has shown that it has a limit
            self._window = min(HIGHEST_LIMIT, self._window + step)
