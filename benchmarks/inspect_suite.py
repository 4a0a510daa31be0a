# mypy: ignore-errors
"""The suites' work in Inspect, at its default settings. It runs in Inspect's own environment.

python inspect_suite.py ROWS.jsonl MODEL messages|tool
"""

import json
import sys
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, system_message, use_tools, user_message
from inspect_ai.tool import tool


@tool
def probe():
    async def execute(n: int) -> str:
        """Return 2 KB.

        Args:
            n: Which item.
        """
        return f"item {n} " * 290

    return execute


path, model, kind = sys.argv[1:]
rows = [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]
turns = [use_tools(probe()), generate()]
if kind == "messages":
    turns += [user_message("And then?"), generate()]
task = Task(
    dataset=[Sample(input=row["message"], target="ok") for row in rows],
    solver=[system_message("Be brief."), *turns],
    scorer=includes(),
)
(log,) = eval(task, model=f"anthropic/{model}")
assert log.results.completed_samples == len(rows) and log.results.scores[0].metrics["accuracy"].value == 1
