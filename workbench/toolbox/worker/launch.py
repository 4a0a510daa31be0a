"""The script that starts a worker on the project's Python.

It makes our own package importable from where it lies, and puts no directory on `sys.path`. So tools can import
`workbench`, and none of the packages that are installed beside it.
"""

import importlib.util
import sys
from pathlib import Path

OLDEST_PYTHON = (3, 10)


def _import_our_package() -> None:
    package = Path(__file__).parents[2]
    spec = importlib.util.spec_from_file_location("workbench", package / "__init__.py")
    assert spec and spec.loader
    sys.modules["workbench"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["workbench"])


if sys.version_info < OLDEST_PYTHON:
    sys.exit(f"Tools need Python 3.10 or newer, and this is {sys.version.split()[0]}.")
# Python has put this script's directory first, where our modules would hide the project's.
sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).resolve().parent]
_import_our_package()  # also in a process that a tool starts with multiprocessing, which imports this script again

if __name__ == "__main__":
    from workbench.toolbox.worker.__main__ import main

    main()
