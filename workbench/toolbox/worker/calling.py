"""Running one tool, and putting whatever comes of it into JSON."""

import inspect
import json
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.authoring import ToolError
from workbench.toolbox.worker.discovery import OWN_PACKAGES, Catalogue, Found, name_of
from workbench.toolbox.worker.signatures import those_taken, typed_arguments
from workbench.util.json_fields import Json

if TYPE_CHECKING:
    import asyncio

MAX_RESULT_CHARS = 50_000_000
MAX_MESSAGE_CHARS = 10_000
_BLOCK_TYPES = ("text", "image", "document", "search_result")
_NETWORK_ERRORS = {"ConnectionError", "TimeoutError", "gaierror", "TransportError", "ClientConnectionError"}
_DEEPEST_CAUSE = 10
_OUR_CODE = str(Path(__file__).parent)


def call(catalogue: Catalogue, name: str, arguments: Json, dry_run: str = "") -> Json:
    """Gives `content`, or `failure` and perhaps `traceback`."""
    try:
        found = catalogue.tools[name]
        invoke = _dry_run_of(catalogue, found, dry_run) if dry_run else found.invoke
        assert invoke
        value = invoke(arguments)
        if inspect.isawaitable(value) or isinstance(value, AsyncIterator):
            value = _event_loop().run(_awaited(value))
        return _reply_of(found, list(value) if isinstance(value, Iterator) else value)  # a generator runs only now
    except BaseException as error:  # sys.exit() in a tool is a failure like any other
        return {"failure": _failure_of(error), "traceback": _traceback_of(error)}


def _reply_of(found: Found, value: Any) -> Json:
    """Whatever goes wrong here, the model has to know that the tool did run."""
    try:
        if isinstance(value, dict) and value.get("error"):
            return {"failure": {str(key): json.loads(_as_json(item)) for key, item in value.items()}}
        text = value if isinstance(value, str) else _as_json(value)
    except Exception as error:
        message = f"{found.name} ran, but its result cannot be turned into text: {error}"
        raise ToolError(message, code="bad_result", suggestion="Tell the user.") from error
    if len(text) > MAX_RESULT_CHARS:
        message = f"{found.name} ran, but its result of {len(text)} characters is over the limit of {MAX_RESULT_CHARS}."
        raise ToolError(message, code="result_too_large", suggestion="Ask for less.")
    return {"content": json.loads(text) if found.returns_blocks and _are_blocks(value) else text}


def _are_blocks(value: Any) -> bool:
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(isinstance(block, dict) and block.get("type") in _BLOCK_TYPES for block in value)


def _dry_run_of(catalogue: Catalogue, found: Found, name: str) -> Callable[[Json], Any]:
    declared = found.options.get("dry_run")
    function = (
        declared
        if callable(declared) and name_of(declared) == name
        else next(iter(catalogue.functions(name, found.code_path or found.path)), None)
    )
    if function is None:
        raise ToolError(f"The dry run of {found.name} is {name}, but no file in tools/ has that function.")
    return lambda arguments: function(**typed_arguments(function, those_taken(function, arguments)))


@cache
def _event_loop() -> "asyncio.Runner":
    """One loop for the worker's life, since tools keep clients that are bound to it."""
    import asyncio

    return asyncio.Runner()


async def _awaited(value: Awaitable[Any] | AsyncIterator[Any]) -> Any:
    result = await value if isinstance(value, Awaitable) else value
    return [item async for item in result] if isinstance(result, AsyncIterator) else result


def _as_json(value: Any) -> str:
    """What JSON cannot hold, such as a cycle, goes as Python would print it."""
    with suppress(TypeError, ValueError):
        return json.dumps(value, ensure_ascii=False, default=_plain)
    with suppress(TypeError, ValueError):  # json has no hook for keys, which may be dates or tuples
        return json.dumps(_plain(value), ensure_ascii=False)
    return json.dumps(repr(value), ensure_ascii=False)


def _plain(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    if isinstance(value, bytes | bytearray):
        return repr(value)
    if isinstance(value, Iterator):
        try:
            return list(value)
        except (TypeError, ValueError) as error:  # or it would be tried again, and found empty
            raise RuntimeError(error) from error
    return to_jsonable_python(value, fallback=_contents)


def _contents(odd: Any) -> Any:
    """Of an array, a database row or a plain object. The last two would print only their address."""
    if hasattr(odd, "tolist"):
        return odd.tolist()
    if hasattr(odd, "keys") and hasattr(odd, "__getitem__") and repr(odd) == object.__repr__(odd):
        return dict(odd)
    public = {name: value for name, value in getattr(odd, "__dict__", {}).items() if not name.startswith("_")}
    return public if public and repr(odd) == object.__repr__(odd) else repr(odd)


def _failure_of(error: BaseException) -> Json:
    if isinstance(error, ToolError):
        wait = error.retry_after_seconds
        return {
            "error": str(error.code),
            "message": str(error.message)[:MAX_MESSAGE_CHARS],
            "suggestion": str(error.suggestion),
            "retry": bool(error.retry),
            "retry_after_seconds": wait if isinstance(wait, int | float) else None,
            "unrecoverable": bool(error.unrecoverable),
        }
    message = "".join(traceback.format_exception_only(error)).strip()[:MAX_MESSAGE_CHARS]
    if _is_from_the_network(error):
        return {"error": "unavailable", "message": message, "suggestion": "Try again later.", "retry": True}
    if isinstance(error, ModuleNotFoundError):
        return {"error": "missing_package", "message": message, "suggestion": f"Tell the user: {OWN_PACKAGES}"}
    return {"error": "exception", "message": message, "suggestion": "Check the arguments, or try another way."}


def _is_from_the_network(error: BaseException | None) -> bool:
    """HTTP clients wrap the system's error in classes of their own."""
    for _ in range(_DEEPEST_CAUSE):
        if not _NETWORK_ERRORS.isdisjoint(kind.__name__ for kind in type(error).__mro__):
            return True
        error = error and (error.__cause__ or error.__context__)
    return False


def _traceback_of(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OUR_CODE):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))
