"""Which writes have run, and which may have, on every branch."""

from collections import defaultdict

from workbench.session.steps import Call, Result

CallAddress = tuple[int, int]  # a `Call.place`


class Writes:
    """Tracks started writes across all of a session's branches, so that none runs twice unnoticed."""

    def __init__(self) -> None:
        self.unfinished: dict[bytes, Call] = {}  # by `Call.key`: the last such call was started, and no result came
        self.answers: dict[CallAddress, Result] = {}  # the result of each started call that has one
        # For each started call, the branches that hold its start but no result.
        self._unanswered_on: defaultdict[CallAddress, set[object]] = defaultdict(set)

    def may_have_run(self, call: Call) -> bool:
        """Whether this call, or the last one with the same arguments, was started and never answered."""
        return call.key in self.unfinished or bool(self._unanswered_on.get(call.place))

    @property
    def in_doubt(self) -> bool:
        """Whether any started write still has no result."""
        return bool(self._unanswered_on)

    def start(self, call: Call, branch: object) -> None:
        """Record that a write is about to run on `branch`."""
        self.unfinished[call.key] = call
        self._unanswered_on[call.place].add(branch)

    def settle(self, call: Call, result: Result, branch: object) -> None:
        """Record the outcome of a started write, if `result` tells it.

        The tool's own answer does, and so does one that the user typed for this call. A reused result or an injected
        error does not.
        """
        by_hand = result.origin == "edited"
        injected_error = by_hand and result.is_error
        if call.place not in self._unanswered_on or result.outcome != "answered" or result.source or injected_error:
            return
        self.answers[call.place] = result
        self._unanswered_on[call.place].discard(branch)
        if by_hand or not self._unanswered_on[call.place]:
            del self._unanswered_on[call.place]
        last_started = self.unfinished.get(call.key)
        if last_started and last_started.place == call.place:
            del self.unfinished[call.key]
