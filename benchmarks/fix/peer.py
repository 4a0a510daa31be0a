"""GEPA in the same worlds: `python -m benchmarks.fix.peer SCENARIO BUDGET SEEDS SELECTOR` prints each result."""

# mypy: disable-error-code="import-not-found"

import json
import sys

import gepa
from gepa.core.adapter import EvaluationBatch

from benchmarks.fix.world import GOOD_RULE, MESSAGES, SCENARIOS, RaceResult, World


class WorldAdapter:
    """Scores a candidate on messages, proposes new texts, and counts the model calls of both."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.calls = 0

    def evaluate(self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False) -> EvaluationBatch:
        self.calls += len(batch) * (2 if self.world.scenario.looks_up_first else 1)
        scores = [0.0 if self.world.escalates("".join(candidate.values()), message) else 1.0 for message in batch]
        return EvaluationBatch(scores, scores, scores if capture_traces else None)

    def make_reflective_dataset(self, candidate: dict[str, str], batch: EvaluationBatch, files: list[str]) -> object:
        feedback = [{"Feedback": "Good." if score else "It escalated."} for score in batch.scores]
        return dict.fromkeys(files, feedback)

    def propose_new_texts(self, candidate: dict[str, str], dataset: object, files: list[str]) -> dict[str, str]:
        self.calls += len(files)  # as GEPA's own proposer asks once for each
        return {file: candidate[file].replace(*self.world.propose(candidate[file]), 1) for file in files}


class Silent:
    def log(self, message: str) -> None:
        """Drop it."""


def race(world: World, budget: int, selector: str, seed: int) -> RaceResult:
    adapter = WorldAdapter(world)
    best = gepa.optimize(
        world.files,
        MESSAGES,
        MESSAGES,
        adapter,
        max_metric_calls=budget,
        module_selector=selector,
        seed=seed,
        logger=Silent(),
    ).best_candidate
    return RaceResult(adapter.calls, best != world.files, GOOD_RULE in "".join(best.values()))


if __name__ == "__main__":
    scenario, budget, seeds = map(int, sys.argv[1:4])
    results = [race(World(SCENARIOS[scenario], seed), budget, sys.argv[4], seed) for seed in range(seeds)]
    sys.stdout.write(json.dumps(results))
