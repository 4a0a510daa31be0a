"""Calling a function that is not a tool, such as a test's check, in a process that holds a run's state."""

import asyncio
import inspect
import json
import runpy
import traceback
from types import SimpleNamespace
from typing import Any


class _AnyCaseDict(dict[str, Any]):
    """A dict that also finds a key in another letter case, as a spreadsheet's header may have it."""

    def _spelling(self, key: Any) -> Any:
        if super().__contains__(key) or not isinstance(key, str):
            return key
        return next((own for own in self if own.casefold() == key.casefold()), key)

    def __getitem__(self, key: str) -> Any:
        return super().__getitem__(self._spelling(key))

    def __contains__(self, key: object) -> bool:
        return super().__contains__(self._spelling(key))

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(self._spelling(key), default)


def call_function(path: str, name: str, argument: dict[str, Any]) -> dict[str, Any]:
    """Run the file, and call its function with one object that has the keys of `argument` as its attributes."""
    attributes = {key: _AnyCaseDict(value) if isinstance(value, dict) else value for key, value in argument.items()}
    try:
        function = runpy.run_path(path).get(name)
        if not callable(function):
            return {"failure": {"error": "no_function", "message": f"{path} has no function {name}."}}
        value = function(SimpleNamespace(**attributes))
        if inspect.iscoroutine(value):
            value = asyncio.run(value)
        return {"content": json.dumps(value, default=repr)}
    except AssertionError as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        failure = {"error": "assertion", "message": str(error) or frame.line}
        return {"failure": failure, "traceback": traceback.format_exc()}
    except BaseException as error:  # sys.exit() too
        failure = {"error": "exception", "message": f"{type(error).__name__}: {error}"}
        return {"failure": failure, "traceback": traceback.format_exc()}
