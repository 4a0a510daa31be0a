import os
import re
import subprocess
from pathlib import Path

from tests.support.agents import COMMAND, lines_of

PAGE = Path(__file__).parents[2] / "docs" / "walkthrough.md"


def test_the_walkthrough_runs_as_written(tmp_path):
    lines = "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)).splitlines()
    script = []
    for line in lines:
        command, _, status = line.partition("  # exits ")
        offline = " --model offline" if re.match("workbench (run|resume|rerun|test) ", command) else ""
        script.append(f"{command}{offline}\n[ $? = {status or 0} ] || exit 99")
    path = f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-x", "-c", "\n".join(script)]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "0/5 -> 5/5" in done.stdout and "skills/refunds/SKILL.md changed" in done.stdout
    assert len(lines_of(tmp_path / "shop/.workbench/ledger.jsonl")) == 1
