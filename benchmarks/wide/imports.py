"""Other programs' logs."""

from benchmarks import logs
from benchmarks.rig import Home
from benchmarks.runs import records
from benchmarks.wide.costs import Costs


def log_formats(home: Home, calls: int) -> Costs:
    for name, write in logs.WRITERS.items():
        write(home.agent / "log.json", calls)
        yield f"`stats` of {name}", home.run("stats", "log.json")


def transcript_rerun(home: Home, calls: int) -> Costs:
    logs.claude_code(home.agent / "log.jsonl", calls)
    yield "`rerun` of a transcript's last reply", home.run("rerun", "log.jsonl", "--from", str(2 * calls))


def many_runs(home: Home, count: int) -> Costs:
    home.write("runs.jsonl", "\n".join(records(count)))
    yield "`runs --failed`", home.run("runs", "runs.jsonl", "--failed", "meta.reward:0")
    yield (
        "The same in Python, with a twin",
        home.run_python("""
        table = read_runs("runs.jsonl", failed="meta.reward:0")
        table.differences()
        assert table.twin(table.matching("meta.reward:0")[0])
    """),
    )
