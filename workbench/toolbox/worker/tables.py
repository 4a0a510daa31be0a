"""Having pandas and NumPy print every cell, for the libraries that turn a tool's result into text themselves."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from typing import Any

from workbench.toolbox.worker.signatures import uses_name

_PANDAS_OPTIONS = {
    "display.max_rows": None,
    "display.max_columns": None,
    "display.max_colwidth": None,
    "display.max_seq_items": None,
    "display.expand_frame_repr": False,
    "display.float_format": str,
}


@contextmanager
def printing_whole_tables(function: Any) -> Iterator[None]:
    """Lift the limits on what they print, while a tool's `function` runs."""
    for library in ("pandas", "numpy"):
        if uses_name(function, library):  # it may import that only once it is called
            with suppress(ImportError):
                import_module(library)
    with ExitStack() as stack:
        if pandas := sys.modules.get("pandas"):
            for name, value in _PANDAS_OPTIONS.items():
                stack.enter_context(pandas.option_context(name, value))
        if numpy := sys.modules.get("numpy"):
            stack.enter_context(numpy.printoptions(threshold=sys.maxsize))
        yield
