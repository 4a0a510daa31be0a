"""Where everything is measured: a fake API, and for each job a new home with an agent in it."""

import inspect
import json
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.install import CHECKOUT
from benchmarks.terminal import Terminal
from benchmarks.texts import KEYS, tool_output

MODEL = "claude-sonnet-5-6"

_PROBE = f'''from workbench import tool

{inspect.getsource(tool_output)}
@tool(read_only=True)
def probe(n: int) -> str:
    """Return 2 KB."""
    return tool_output(n)
'''


class Cost(NamedTuple):
    ms: float
    mb: float


@contextmanager
def fake_api() -> Iterator[str]:
    command = [sys.executable, "-m", "benchmarks.api"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=CHECKOUT, env={}) as server:
        try:
            assert server.stdout
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def connect(url: str) -> HTTPConnection:
    return HTTPConnection(url.removeprefix("http://"))


@dataclass(frozen=True)
class Rig:
    workbench: Path
    url: str
    rounds: int
    only: str

    @property
    def python(self) -> Path:
        return self.workbench.with_name("python")

    def arrivals(self) -> list[float]:
        """When each request since the last call reached the API."""
        with closing(connect(self.url)) as connection:
            connection.request("GET", "/")
            times: list[float] = json.load(connection.getresponse())
        return times

    @contextmanager
    def home(self) -> Iterator["Home"]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as path:
            yield Home(self, Path(path).resolve())


class Home:
    """Its programs inherit no variable, so none of them sees a real key."""

    def __init__(self, rig: Rig, path: Path) -> None:
        self.rig = rig
        self.path = path
        self.agent = path / "work"
        self.environment = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(path),
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
            "LANGSMITH_TRACING": "false",
            "ANTHROPIC_BASE_URL": rig.url,
            "ANTHROPIC_API_KEY": "dummy",
            "OPENAI_BASE_URL": f"{rig.url}/v1",
        }
        self.write("prompts/system.md", "Be brief.")
        self.write("workbench.toml", f'model = "{MODEL}"\n[limits]\nmodel_calls = 100000\ncost = 1000\n')
        self.write("tools/probe.py", _PROBE)

    def write(self, name: str | Path, text: str) -> Path:
        path = self.agent / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run(self, *arguments: str | Path, program: Path | None = None, status: int = 0) -> Cost:
        """A command's time, and the most memory that its main process was seen to hold."""
        command, peak = [program or self.rig.workbench, *arguments], 0
        with tempfile.TemporaryFile() as log:
            began = time.monotonic()
            process = psutil.Popen(command, cwd=self.agent, env=self.environment, stdout=subprocess.DEVNULL, stderr=log)
            while process.poll() is None:
                with suppress(psutil.Error):
                    peak = max(peak, process.memory_info().rss)
                time.sleep(0.005)
            took = time.monotonic() - began
            if process.returncode != status:
                log.seek(0)
                raise RuntimeError(f"{command} ended with {process.returncode}: {log.read()[-2000:].decode()}")
        return Cost(took * 1e3, peak / 1e6)

    def run_python(self, code: str) -> Cost:
        """The same for a script that uses the Python API. It may `await` at its top level."""
        body = textwrap.indent(textwrap.dedent(code), "    ")
        imports = "import asyncio\nfrom workbench import Debugger, read_runs"
        return self.run("-c", f"{imports}\nasync def main():\n{body}\nasyncio.run(main())", program=self.rig.python)

    def start(self, *command: str | Path, **variables: str) -> Terminal:
        return Terminal(command, self.environment | variables, self.agent)

    @contextmanager
    def screen(self, *arguments: str | Path, showing: str = "") -> Iterator[Terminal]:
        """The workbench, at rest, with the focus in its message box."""
        with self.start(self.rig.workbench, *arguments) as terminal:
            terminal.ready(showing)
            yield terminal


def cpu_of_answer(terminal: Terminal, prompt: str, mark: str, key: str = KEYS[1]) -> float:
    """The processor time from enter until the program is at rest again. `key` must not be on the screen yet."""
    terminal.press(prompt + key, key)
    terminal.pass_time(0.1)
    before = terminal.cpu_ms()
    terminal.press("\r", mark)
    terminal.settle()
    return terminal.cpu_ms() - before
