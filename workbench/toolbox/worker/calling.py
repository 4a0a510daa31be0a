"""Running one tool, and putting whatever comes of it into JSON."""

import inspect
import json
import traceback
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.authoring import ToolError
from workbench.toolbox.worker.discovery import Catalogue, Found
from workbench.toolbox.worker.signatures import Json, typed_arguments

if TYPE_CHECKING:
    import asyncio

MAX_RESULT_CHARS = 50_000_000
_OUR_CODE = str(Path(__file__).parent)


def call(catalogue: Catalogue, name: str, arguments: Json, dry_run: str = "") -> Json:
    """Gives `content`, or `failure` and perhaps `traceback`."""
    try:
        found = catalogue.tools[name]
        invoke = _dry_run_of(catalogue, found, dry_run) if dry_run else found.invoke
        assert invoke
        value = invoke(arguments)
        if inspect.isawaitable(value):
            value = _event_loop().run(_awaited(value))
        if isinstance(value, dict) and value.get("error"):
            return {"failure": json.loads(_as_json({str(key): item for key, item in value.items()}))}
        if found.returns_blocks and isinstance(value, list) and all(isinstance(block, dict) for block in value):
            return {"content": json.loads(_as_json(value))}
        text = value if isinstance(value, str) else _as_json(value)
        if len(text) > MAX_RESULT_CHARS:
            message = f"{name} ran, but its result of {len(text)} characters is over the limit of {MAX_RESULT_CHARS}."
            raise ToolError(message, code="result_too_large", suggestion="Ask for less.")
        return {"content": text}
    except BaseException as error:  # sys.exit() in a tool is a failure like any other
        return {"failure": _failure_of(error), "traceback": _traceback_of(error)}


def _dry_run_of(catalogue: Catalogue, found: Found, name: str) -> Callable[[Json], Any]:
    declared = found.options.get("dry_run")
    function = declared if callable(declared) and declared.__name__ == name else catalogue.function(name)
    if function is None:
        raise ToolError(f"The dry run of {found.name} is {name}, but no file in tools/ has that function.")
    return lambda arguments: function(**typed_arguments(function, arguments))


@cache
def _event_loop() -> "asyncio.Runner":
    """One loop for the worker's life, since tools keep clients that are bound to it."""
    import asyncio

    return asyncio.Runner()


async def _awaited(value: Awaitable[Any]) -> Any:
    return await value


def _as_json(value: Any) -> str:
    """What JSON cannot hold (a cycle, a tuple as a key) goes as Python would print it."""
    try:
        return json.dumps(value, ensure_ascii=False, default=_plain)
    except (TypeError, ValueError):
        return json.dumps(repr(value), ensure_ascii=False)


def _plain(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    if isinstance(value, bytes | bytearray):
        return repr(value)
    return to_jsonable_python(value, fallback=lambda odd: odd.tolist() if hasattr(odd, "tolist") else repr(odd))


def _failure_of(error: BaseException) -> Json:
    if isinstance(error, ToolError):
        return {
            "error": str(error.code),
            "message": str(error.message),
            "suggestion": str(error.suggestion),
            "retry": bool(error.retry),
            "retry_after_seconds": error.retry_after_seconds and float(error.retry_after_seconds),
            "unrecoverable": bool(error.unrecoverable),
        }
    message = traceback.format_exception_only(error)[-1].strip()
    if isinstance(error, ConnectionError | TimeoutError):
        return {"error": "unavailable", "message": message, "suggestion": "Try again later.", "retry": True}
    return {"error": "exception", "message": message, "suggestion": "Check the arguments, or try another way."}


def _traceback_of(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OUR_CODE):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))
