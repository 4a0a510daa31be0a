"""Pausing the garbage collector while a large library is imported.

An SDK creates so many lasting objects that collecting among them doubles its import time. The collector belongs to
the whole process, so nothing here touches it until the program that owns the process has called `allow_tuning`.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_tuning_allowed = False
_exempted_for: set[str] = set()


def allow_tuning() -> None:
    """Let `paused_for_import` pause the collector. For the program's entry points, never for library code."""
    global _tuning_allowed
    _tuning_allowed = True


@contextmanager
def paused_for_import(library: str) -> Iterator[None]:
    """Run the block with the collector off, then exempt every live object from later collections.

    This happens only the first time for each library, because an exempt reference cycle is never freed.
    """
    if not _tuning_allowed or library in _exempted_for or not gc.isenabled():
        yield
        return
    _exempted_for.add(library)
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        gc.enable()


def exempt_live_objects(reason: str) -> None:
    """Exempt every live object from later collections, without pausing. As above, only once for each reason."""
    if _tuning_allowed and reason not in _exempted_for:
        _exempted_for.add(reason)
        gc.freeze()
