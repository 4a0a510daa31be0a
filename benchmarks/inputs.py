"""Sessions, transcripts and agent folders of a given size."""

import base64
import json
import random
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.exchanges import call_id
from benchmarks.rig import MODEL, Home
from benchmarks.texts import ENGLISH, KOREAN, LAST_MARK, tool_output, words
from workbench.session.steps import Content, Fork, Reply, Result, User, text_blocks
from workbench.session.store import sessions_folder
from workbench.session.tree import Session
from workbench.util.json_fields import Json

SESSION = "session.jsonl"
BRANCHES = 8

_TOOL = '''
@tool(read_only=True)
def find_{0}(order: str, limit: int = 5) -> str:
    """Find {0}."""
    return order
'''
_USAGE = {"input_tokens": 1200, "output_tokens": 80}
_IMAGE = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(bytes(range(256)) * 200).decode()}


def _call(n: int) -> Json:
    return {"type": "tool_use", "id": call_id(n), "name": "probe", "input": {"n": n}}


@contextmanager
def _recorded(home: Home) -> Iterator[Session]:
    """A real run of the home's agent, to add steps to."""
    home.run("run", "Hello", "--save", SESSION)
    with closing(Session.read(home.agent / SESSION)) as session:
        session.take_over()
        with session.together():
            yield session


def _add_turn(session: Session, n: int, result: Content, ending: str = "") -> None:
    """Four steps: a question, a call, its result and an answer. Every third turn is in Korean."""
    rng, language = random.Random(n), KOREAN if n % 3 == 0 else ENGLISH

    def add_reply(text: str, *calls: Json) -> None:
        content, stop = [*text_blocks(text), *calls], "tool_use" if calls else "end_turn"
        session.add(Reply(content=content, stop_reason=stop, model=MODEL, usage=_USAGE, cost=0.003, seconds=1.2))

    session.add(User(content=text_blocks(f"Question {n}: {words(rng, 14, language)}?")))
    add_reply(words(rng, 8, language), _call(n))
    session.add(Result(content=result, seconds=0.02))
    add_reply(f"{words(rng, 30, language)} **{words(rng, 2)}**\n\n- {words(rng, 8, language)}\n\n{ending}")


def long_session(home: Home, steps: int) -> Session:
    """Tool calls, Korean text, an image in every fiftieth result, and branches that part near the end."""
    turns = steps // 4
    with _recorded(home) as session:
        for n in range(turns - 1):
            image = [{"type": "image", "source": _IMAGE}]
            _add_turn(session, n, image if n % 50 == 49 else tool_output(n))
        shared = session.head
        for branch in range(BRANCHES):
            if branch:
                fork = session.add(Fork(left=session.head, label="another way"), shared)
                session.switch(session.branch_of(fork.id))
            _add_turn(session, turns + branch, tool_output(branch), LAST_MARK)
        session.switch(session.branches[0])
    return session


def session_of_results(home: Home, results: Sequence[str]) -> None:
    with _recorded(home) as session:
        for n, result in enumerate(results):
            _add_turn(session, n, result)
        _add_turn(session, len(results), "small", LAST_MARK)


def saved_sessions(home: Home, count: int) -> None:
    """Each of 22 steps."""
    session_of_results(home, [tool_output(n, 500) for n in range(4)])
    text = (home.agent / SESSION).read_text()
    for n in range(count):
        home.write(sessions_folder(home.agent) / f"{n:06d}.jsonl", text.replace("Hello", f"Saved run {n}", 1))


def skill(name: str, edition: int = 0) -> str:
    body = words(random.Random(f"{name}{edition}"), 400)
    return f"---\nname: {name}\ndescription: Use it for {name}.\n---\n\n# {name}\n\n{body}\n"


def skills(home: Home, count: int) -> list[Path]:
    return [home.write(f"skills/skill-{n}/SKILL.md", skill(f"skill-{n}")) for n in range(count)]


def tools(home: Home, count: int) -> Path:
    """Ten to a file. Returns one of the files."""
    files = [
        home.write(f"tools/t{n}.py", "\n".join(["from workbench import tool", *map(_TOOL.format, range(n, n + 10))]))
        for n in range(0, count, 10)
    ]
    return files[0]


def rules(count: int) -> list[str]:
    rng = random.Random(4)
    return [f"- Rule {n}: {words(rng, 10)}." for n in range(count)]


def pinned_tests(home: Home, count: int) -> None:
    for n in range(count):
        home.write(f"evals/case-{n}.toml", f'messages = ["Case {n} @@tools=1@@"]\n[expect]\ncalls = ["tool:probe"]\n')


def claude_code_transcript(home: Home, megabytes: int) -> Path:
    """Rows as Claude Code writes them: one for each block of a reply, and each result twice."""
    rng, rows = random.Random(3), list[str]()

    def add(kind: str, message: Json, **more: object) -> int:
        place = {"uuid": f"row-{len(rows)}", "parentUuid": f"row-{len(rows) - 1}" if rows else None}
        about = {"isSidechain": False, "sessionId": "run", "cwd": "/project", "timestamp": "2026-01-01T00:00:00.000Z"}
        rows.append(json.dumps({"type": kind, **place, **about, "message": {"role": kind, **message}, **more}) + "\n")
        return len(rows[-1])

    size = n = 0
    while size < megabytes * 10**6:
        n += 1
        if n % 10 == 1:
            size += add("user", {"content": words(rng, 20)})
        usage = {"input_tokens": 4, "cache_read_input_tokens": 9000 + n % 400 * 300, "output_tokens": 200}
        for block in (*text_blocks(words(rng, 40)), _call(n)):
            size += add("assistant", {"id": f"msg_{n}", "model": MODEL, "content": [block], "usage": usage})
        result = {"type": "tool_result", "tool_use_id": call_id(n), "content": tool_output(n, 3000)}
        size += add("user", {"content": [result]}, toolUseResult={"stdout": result["content"], "stderr": ""})
    add("assistant", {"id": "msg_last", "model": MODEL, "content": text_blocks(LAST_MARK), "stop_reason": "end_turn"})
    return home.write("transcript.jsonl", "".join(rows))
