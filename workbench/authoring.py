"""What a tool file imports. It loads in every worker process, so it needs only the standard library of Python 3.10."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import MethodType
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, cast, overload

if TYPE_CHECKING:
    from typing import Unpack

F = TypeVar("F", bound=Callable[..., Any])

OPTIONS_ATTRIBUTE = "__workbench_tool__"


class ToolOptions(TypedDict, total=False):
    """The options of `@tool`. The same keys under `[tools.NAME]` in workbench.toml override them."""

    read_only: bool
    untrusted: bool
    timeout: float
    retries: int
    max_result_chars: int
    ttl: float
    cache_ttl: float
    requires: Sequence[str]
    dry_run: Callable[..., Any] | str


class ToolError(Exception):
    """A failure that the model can act on.

    `retry` says that the same call may work later: a read-only tool is then retried before the model sees the error.
    `unrecoverable` says that only a person can help, and pauses the run.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str = "tool_error",
        suggestion: str = "",
        retry: bool = False,
        retry_after_seconds: float | None = None,
        unrecoverable: bool = False,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.suggestion = suggestion
        self.retry = retry or retry_after_seconds is not None
        self.retry_after_seconds = retry_after_seconds
        self.unrecoverable = unrecoverable


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, **options: Unpack[ToolOptions]) -> F | Callable[[F], F]:
    """Offer a function to the model, described by its type hints and docstring. It stays an ordinary function."""
    unknown = sorted(options.keys() - ToolOptions.__annotations__.keys())
    if unknown:
        raise TypeError(f"@tool has no option {unknown[0]!r}. It takes: {', '.join(ToolOptions.__annotations__)}")
    if function is not None and not callable(function):
        raise TypeError("@tool takes only keyword options. The tool is named after its function.")

    def mark(target: F) -> F:
        if isinstance(target, MethodType):  # a bound method takes no attribute
            target = cast(F, partial(target))
        setattr(target, OPTIONS_ATTRIBUTE, options)
        return target

    return mark(function) if function else mark
