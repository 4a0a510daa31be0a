"""How long 40 runs take to get their tools, all started at once, when they import a package that takes a second.

python -m benchmarks.tool_runs
"""

import asyncio
import tempfile
import time
import venv
from pathlib import Path

from workbench.loop.runtime import AgentRuntime
from workbench.session.history import History
from workbench.toolbox.provider import CallContext
from workbench.toolbox.run_state import RunState

RUNS = 40
SLOW_PACKAGE = "import time\nwhile time.process_time() < 1: pass"
TOOL = '''
import slow_package
from workbench import tool

@tool(read_only=True)
def ping():
    """Answer."""
'''
CASES = {
    "unconfined": (TOOL, ""),
    "sandboxed": (TOOL, "sandbox = true"),
    "with a connection opened by the import": (f"{TOOL}\nimport sqlite3\nDB = sqlite3.connect('db')", ""),
}


async def measure(folder: Path) -> float:
    async with AgentRuntime(folder) as runtime:
        await runtime.refresh()
        spec = runtime.specs[""]

        async def one_run() -> None:
            state = RunState()
            output = await runtime.toolbox_of(spec).call(spec.tools[0], {}, CallContext(spec, History(), state))
            assert output.failure is None, output.text
            state.close()

        began = time.monotonic()
        await asyncio.gather(*(one_run() for _ in range(RUNS)))
        return time.monotonic() - began


def main() -> None:
    for name, (code, settings) in CASES.items():
        with tempfile.TemporaryDirectory() as directory:
            folder = Path(directory)
            venv.create(folder / ".venv", symlinks=True)
            next(folder.glob(".venv/lib/*/site-packages")).joinpath("slow_package.py").write_text(SLOW_PACKAGE)
            (folder / "tools").mkdir()
            (folder / "tools/ping.py").write_text(code)
            (folder / "workbench.toml").write_text(settings)
            print(f"{asyncio.run(measure(folder)):5.1f} s  {name}", flush=True)


if __name__ == "__main__":
    main()
