"""Which writes have run, and which may have, on every branch."""

from collections import defaultdict

from workbench.session.steps import Call, Result

CallAddress = tuple[int, int]


class Writes:
    def __init__(self) -> None:
        self.unfinished: dict[bytes, Call] = {}  # by `Call.key`: the last such call was started, and no result came
        self.answers: dict[CallAddress, Result] = {}  # what came of each call that was started
        self._open_on: defaultdict[CallAddress, set[object]] = defaultdict(
            set
        )  # branches that hold a start and no result

    def may_have_run(self, call: Call) -> bool:
        """Whether this very call, or the last one like it, was started and never answered."""
        return call.key in self.unfinished or bool(self._open_on.get(call.place))

    @property
    def in_doubt(self) -> bool:
        return bool(self._open_on)

    def start(self, call: Call, branch: object) -> None:
        self.unfinished[call.key] = call
        self._open_on[call.place].add(branch)

    def settle(self, call: Call, result: Result, branch: object) -> None:
        """The tool's own answer settles the doubt, and so does one typed for that very call. A reused one cannot."""
        by_hand = result.origin == "edited"
        injected = by_hand and result.is_error
        if call.place not in self._open_on or result.outcome != "answered" or result.source or injected:
            return
        self.answers[call.place] = result
        self._open_on[call.place].discard(branch)
        if by_hand or not self._open_on[call.place]:
            del self._open_on[call.place]
        if (last := self.unfinished.get(call.key)) and last.place == call.place:
            del self.unfinished[call.key]
