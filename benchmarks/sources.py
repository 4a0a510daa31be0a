"""What finding spans costs in a project of 50,000 files: `python -m benchmarks.sources`."""

import asyncio
import json
import statistics
import tempfile
import time
from collections.abc import Awaitable
from contextlib import nullcontext
from pathlib import Path

from workbench import Debugger
from workbench.providers.formats import FORMATS
from workbench.proxy.recorder import Recorder
from workbench.proxy.requests import RequestParser, RequestSecrets
from workbench.session.tree import Session
from workbench.sources.files import SourceFiles
from workbench.sources.finder import SpanFinder
from workbench.util.json_fields import Json

PROMPT = "\n".join(f"Rule {number} is to check each order twice before paying." for number in range(100))
SKILL = "\n".join(f"Step {number} of a release is written down here." for number in range(100))


def make_project(folder: Path) -> None:
    (folder / ".claude/skills/release").mkdir(parents=True)
    (folder / ".claude/skills/release/SKILL.md").write_text(SKILL)
    (folder / "prompt.md").write_text(PROMPT)
    (folder / ".gitignore").write_text("*.pyc\nbuild/\n")
    for package in range(500):
        (folder / f"p{package}").mkdir()
        for number in range(100):
            suffix = ("py", "md", "ts", "json")[number % 4]
            lines = (f'name_{line} = "the value {line} of file {package} {number}"\n' for line in range(40))
            (folder / f"p{package}/f{number}.{suffix}").write_text("".join(lines))


def conversation(folder: Path, rounds: int) -> list[Json]:
    messages: list[Json] = [{"role": "user", "content": "Cut a release."}]
    for number in range(rounds):
        call = {"type": "tool_use", "id": f"t{number}", "name": "Read", "input": {"file_path": f"{folder}/p1/f1.md"}}
        blocks = [{"type": "tool_result", "tool_use_id": f"t{number}", "content": "1\tsome code\n" * 300}]
        if number % 10 == 0:
            skill = f"Base directory for this skill: {folder}/.claude/skills/release\n\n{SKILL}"
            blocks.append({"type": "text", "text": skill})
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": blocks}]
    return messages


async def milliseconds_to_record(folder: Path, *, finds_spans: bool) -> list[float]:
    """Record a growing conversation whose prompt has the time in it, so that every request has a new one."""
    session, parser, messages = Session(), RequestParser(FORMATS["messages"]), conversation(folder, 100)
    recorder = Recorder(session, print)
    times = []
    searching = (
        SpanFinder.of(session, SourceFiles(folder)).in_background(lambda: None) if finds_spans else nullcontext()
    )
    async with searching:
        for count in range(1, len(messages), 2):
            body = {"model": "claude-opus-5-6", "system": f"{PROMPT}\nIt is {count}.", "messages": messages[:count]}
            request = parser.parse(json.dumps(body).encode())
            assert request
            began = time.perf_counter()
            await asyncio.sleep(0)  # whatever else the event loop has to do comes first
            recorder.record_request(request, RequestSecrets({}, "no-such-secret"), {})
            times.append((time.perf_counter() - began) * 1000)
            await asyncio.sleep(0.05)  # the model's time
    assert len(session.source_files) == (2 if finds_spans else 0)
    return times


async def longest_pause_during(work: Awaitable[None]) -> float:
    task, longest = asyncio.ensure_future(work), 0.0
    while not task.done():
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - began)
    return longest


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        make_project(folder)
        without, found = (asyncio.run(milliseconds_to_record(folder, finds_spans=each)) for each in (False, True))
        added = sorted(after - before for before, after in zip(without[1:], found[1:], strict=True))
        print(f"First request: {found[0] - without[0]:.0f} ms more")
        print(f"Later requests: {statistics.median(added):.2f} ms more, and {added[94]:.2f} at the 95th percentile")

        transcript = folder / "run.json"
        transcript.write_text(json.dumps({"system": PROMPT, "messages": conversation(folder, 1000)}))
        Debugger(transcript, agent=folder)  # for the imports
        began = time.perf_counter()
        debugger = Debugger(transcript, agent=folder)
        opened = time.perf_counter()
        pause = asyncio.run(longest_pause_during(debugger.find_spans()))
        print(f"Opening 2,000 messages: {(opened - began) * 1000:.0f} ms, which finds no span")
        print(f"Their spans, in the background: {(time.perf_counter() - opened) * 1000:.0f} ms")
        print(f"The event loop's longest pause meanwhile: {pause * 1000:.0f} ms")


if __name__ == "__main__":
    main()
