"""Following a page of the manual as a reader would: saving the files that it shows, and running its commands."""

import os
import re
import subprocess
from pathlib import Path

from tests.support.agents import COMMAND, write_files

ROOT = Path(__file__).parents[2]


def page_text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def shown_files(text):
    """The code blocks that come after a line such as "`agent.py`:", by that path."""
    return dict(re.findall(r"^`([\w./-]+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL | re.MULTILINE))


def shown_commands(text):
    return "".join(re.findall(r"^```sh\n(.*?)```", text, re.DOTALL | re.MULTILINE)).splitlines()


def follow(text, folder, *, offline=False, environment=os.environ):
    """Run a page's `sh` blocks in one shell, and return what they printed.

    Each line must exit with 0, or with the status that its comment gives, as in `# exits 3`.
    """
    write_files(folder, shown_files(text))
    script = []
    for line in shown_commands(text):
        command, _, comment = line.partition("  # ")
        status = re.match(r"exits (\d)", comment)
        if offline and re.match("workbench (run|resume|rerun|why|fix|test) ", command + " "):
            command += " --model offline"
        script.append(f"{command}\n[ $? = {status[1] if status else 0} ] || exit 99")
    path = f"{Path(COMMAND).parent}{os.pathsep}{environment['PATH']}"
    done = subprocess.run(
        ["bash", "-x", "-c", "\n".join(script)],
        cwd=folder,
        env={**environment, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
