"""What one trial shows, and what many of them add up to."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from workbench.lab.rates import Rate
from workbench.session.steps import Stop

# A cut depends on what the agent did, so even a few cut trials can bias a rate. A failure of the API does not.
MOST_CUT_SHARE = 0.2


@dataclass(frozen=True)
class Score:
    """A hit, a miss, or a trial that is neither, with the cause and the way out in a sentence each."""

    status: Literal["hit", "miss", "unjudged"]
    cause: str = ""
    way_out: str = ""
    failed: bool = False  # it is unjudged because the API failed, which says nothing about the agent

    @classmethod
    def of(cls, is_hit: bool) -> "Score":
        return cls("hit" if is_hit else "miss")

    @classmethod
    def api_error(cls, message: str) -> "Score":
        return cls("unjudged", message, "Run it again once the API answers.", failed=True)

    @classmethod
    def of_failure(cls, stop: Stop) -> "Score":
        """The score of a run that failed. Waiting for the API does not help a request that could not be sent."""
        if stop.code in ("source_changed", "unreachable_model"):
            return cls("unjudged", stop.message, failed=True)
        return cls.api_error(stop.message)

    @property
    def explanation(self) -> str:
        return f"{self.cause} {self.way_out}".strip()


@dataclass
class ScoreTally:
    """The scores of one variant's trials."""

    scores: list[Score] = field(default_factory=list)

    @property
    def rate(self) -> Rate:
        """The hits among the trials that were judged."""
        counts = Counter(score.status for score in self.scores)
        return Rate(counts["hit"], counts["hit"] + counts["miss"])

    @property
    def unjudged(self) -> list[Score]:
        return [score for score in self.scores if score.status == "unjudged"]

    @property
    def inconclusive(self) -> str:
        """Why no verdict may rest on these trials, with the commonest cause and its way out. Empty if one may."""
        unjudged, total = self.unjudged, len(self.scores)
        if not total:
            return "No trial finished."
        cut = [score for score in unjudged if not score.failed]
        if len(unjudged) <= self.rate.total and len(cut) <= MOST_CUT_SHARE * total:
            return ""
        commonest, _ = Counter(unjudged).most_common(1)[0]
        return f"{len(unjudged)} of {total} could not be judged. {commonest.explanation}"
