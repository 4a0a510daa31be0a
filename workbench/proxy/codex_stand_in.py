"""Starts Codex pointed at the proxy, where a script or the user gives the command.

Only here are its options and environment known, which choose its server.
"""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from workbench.errors import InputError
from workbench.proxy.codex import CodexSetup
from workbench.proxy.environment import CODEX_SECRET_VARIABLE, CODEX_URL_VARIABLE

_VARIABLES = (CODEX_URL_VARIABLE, CODEX_SECRET_VARIABLE)


def stand_in_command(codex: str) -> str:
    """The shell command that runs this Codex through the proxy. Codex's own arguments follow it."""
    return shlex.join([sys.executable, "-E", "-P", "-m", "workbench.proxy.codex_stand_in", codex])


def path_with_stand_in(environment: Mapping[str, str], private_folder: Path) -> str:
    """A PATH that begins with a `codex` of ours, if there is a real one. `environment` has the proxy's variables."""
    path = environment["PATH"]
    real = shutil.which("codex", path=path)
    if not real:
        return path
    variables = " ".join(f"{name}={shlex.quote(environment[name])}" for name in _VARIABLES)
    script = private_folder / "codex"
    script.write_text(f'#!/bin/sh\nexport {variables}\nexec {stand_in_command(str(Path(real).absolute()))} "$@"\n')
    script.chmod(0o700)
    return f"{private_folder}:{path}"


def main(*words: str) -> None:
    if not all(name in os.environ for name in _VARIABLES):
        sys.exit("workbench: Run the export line that `workbench attach` shows first.")
    try:
        command, environment = CodexSetup.read(words, os.environ).redirected(words, os.environ)
        os.execvpe(command[0], command, environment)
    except InputError as error:
        sys.exit(f"workbench: {error}")
    except OSError as error:
        sys.exit(f"workbench: Cannot start {words[0]}: {error.strerror}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
