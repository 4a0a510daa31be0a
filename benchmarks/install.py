"""Installing the product and its peers, all on one Python."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "workbench-timing")
PYTHON = ROOT / "python/bin/python"
CHECKOUT = Path(__file__).resolve().parent.parent


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def environment(name: str, *packages: str) -> Path:
    _run("uv", "venv", "-q", "--clear", "-p", PYTHON if PYTHON.exists() else sys.executable, ROOT / name)
    _run("uv", "pip", "install", "-q", "--compile-bytecode", "-p", ROOT / name, *packages)
    return ROOT / name


def product() -> Path:
    """The `workbench` command of a wheel built from the checkout."""
    with tempfile.TemporaryDirectory() as folder:
        _run("uv", "build", "-q", "--wheel", "--out-dir", folder, CHECKOUT)
        (wheel,) = Path(folder).glob("*.whl")
        return environment("workbench", f"{wheel}[otlp]") / "bin/workbench"


def peers() -> None:
    if not PYTHON.exists():
        _run("micromamba", "create", "-q", "-y", "-p", ROOT / "python", "-c", "conda-forge", "python=3.13")
    environment("langgraph", "langgraph==1.3.6", "langchain-anthropic==1.9.3", "langgraph-checkpoint-sqlite==3.2.0")
    environment("vibe", "mistral-vibe==3.0.2")
    environment("inspect", "inspect-ai==0.3.299", "anthropic==2.25.0")
    environment("runtape", "runtape==0.5.0", "anthropic")
    _run("npm", "install", "--silent", "--prefix", ROOT / "pi", "node@22", "@earendil-works/pi-coding-agent@1.11.0")


def has_peers() -> bool:
    return all((ROOT / name).is_dir() for name in ("langgraph", "vibe", "pi"))
