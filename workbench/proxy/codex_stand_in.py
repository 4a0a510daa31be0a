"""A `codex` for the PATH of a script that starts Codex. It runs the real one, pointed at the proxy."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from workbench.proxy.codex import CodexSetup
from workbench.proxy.environment import CODEX_SECRET_VARIABLE, CODEX_URL_VARIABLE

_PAST_THE_PROXY = (
    "workbench: This Codex has another server than your own settings give it, so it goes past the proxy. "
    "Attach to the codex command itself."
)


def path_with_stand_in(setup: CodexSetup, environment: Mapping[str, str], private_folder: Path) -> str:
    """A PATH that begins with the stand-in, if there is a Codex. `environment` has the proxy's variables."""
    path = environment["PATH"]
    real = shutil.which("codex", path=path)
    if not real:
        return path
    variables = {name: environment[name] for name in (CODEX_URL_VARIABLE, CODEX_SECRET_VARIABLE)}
    settings = private_folder / "codex.json"
    settings.write_text(json.dumps({"real": str(Path(real).absolute()), "setup": asdict(setup), "env": variables}))
    command = shlex.join([sys.executable, "-E", "-P", "-m", __name__, str(settings)])
    script = private_folder / "codex"
    script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o700)
    return f"{private_folder}:{path}"


def main(settings_file: str, *arguments: str) -> None:
    """The proxy forwards to one server. If the script has chosen another, its key must not come through the proxy."""
    settings = json.loads(Path(settings_file).read_text())
    command, environment = [settings["real"], *arguments], dict(os.environ)
    setup = CodexSetup.read(command, environment)
    if asdict(setup) == settings["setup"] and not setup.problem:
        command, environment = setup.redirected(command, environment | settings["env"])
    else:
        print(_PAST_THE_PROXY, file=sys.stderr, flush=True)
    os.execve(command[0], command, environment)


if __name__ == "__main__":
    main(*sys.argv[1:])
