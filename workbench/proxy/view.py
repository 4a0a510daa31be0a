"""Which branch is in view while a program runs."""

from workbench.proxy.recorder import Recorder, RoundTrip
from workbench.session.tree import Branch


class View:
    """Follows the main conversation: the longest one with tools. It leaves a user who looks elsewhere alone."""

    def __init__(self, recorder: Recorder) -> None:
        self.pinned = False  # on something that is held
        self._recorder = recorder
        self._session = recorder.session
        self._shown = self._session.branch
        self._main: RoundTrip | None = None
        self._rank = (False, False, 0, 0)

    def show(self, branch: Branch) -> None:
        self._shown = branch
        with self._recorder.saving():
            self._session.switch(branch)

    def notice(self, turn: RoundTrip) -> None:
        """A turn has grown."""
        rank = (not turn.sub_agent, turn.parsed.has_tools, self._session.steps[turn.tip].number, len(turn.parsed.body))
        if not self._main or rank >= self._rank or self._recorder.branch(turn) is self._recorder.branch(self._main):
            self._main, self._rank = turn, max(rank, self._rank)
            self.return_to_main()

    def return_to_main(self) -> None:
        if self._main and not self.pinned and self._session.branch is self._shown:
            self.show(self._recorder.branch(self._main))
