"""What comes of a call. Every failure reaches the model in the same flat shape."""

import json
import re
from typing import Any

from msgspec import Struct

from workbench.session.steps import Content
from workbench.util.json_fields import Json


class Failure(Struct, frozen=True, kw_only=True):
    error: str  # a code
    message: str
    suggestion: str = "Tell the user what failed, or try another way."
    retry: bool = False  # the same call may work later
    retry_after_seconds: float | None = None
    details: Json = {}  # whatever else a tool put in the dict that it returned
    unrecoverable: bool = False

    @classmethod
    def from_fields(cls, fields: Json) -> "Failure":
        """From a `ToolError`, or from a returned dict with an `error` key in any of its usual shapes."""
        fields = dict(fields)
        error: Any = fields.pop("error")
        if isinstance(error, dict):
            fields = error | fields
            inner = fields.pop("error", None)
            error = fields.pop("code", None) or fields.pop("type", None) or inner or True
            if inner and inner is not error:
                fields["cause"] = inner
        is_code = not isinstance(error, bool) and bool(re.fullmatch(r"[\w.-]{1,64}", str(error), re.ASCII))
        said = [] if is_code or error is True else [error]
        said += filter(None, [fields.pop("message", None)])
        wait = fields.pop("retry_after_seconds", None)
        wait = wait if isinstance(wait, int | float) and 0 <= wait < 1e9 else None
        known: Json = {"suggestion": str(hint)} if (hint := fields.pop("suggestion", None)) else {}
        return cls(
            error=str(error) if is_code else "tool_error",
            message=": ".join(map(str, said)) or (str(error) if is_code else "The tool failed."),
            retry=bool(fields.pop("retry", wait is not None)),
            retry_after_seconds=wait,
            unrecoverable=bool(fields.pop("unrecoverable", False)),
            details=fields,
            **known,
        )

    @property
    def text(self) -> str:
        fields = {"error": self.error, "message": self.message, "suggestion": self.suggestion, "retry": self.retry}
        wait = {} if self.retry_after_seconds is None else {"retry_after_seconds": self.retry_after_seconds}
        return json.dumps(fields | wait | self.details, ensure_ascii=False)


class ToolOutput(Struct, kw_only=True):
    content: Content = ""
    failure: Failure | None = None
    output: str = ""
    traceback: str = ""
    retries: tuple[str, ...] = ()
    lost: bool = False  # it began and was cut off, so nobody knows what it did


def timed_out(name: str, seconds: float) -> Failure:
    return Failure(
        error="timeout",
        message=f"{name} did not answer within {seconds:g} seconds.",
        suggestion="Ask for less at once, or tell the user that it is not responding.",
        retry=True,
    )


def denied(reason: str) -> Failure:
    return Failure(
        error="denied",
        message=f"The user denied this call: {reason}" if reason.strip() else "The user denied this call.",
        suggestion="Do not call it again unless the user asks.",
    )


def interrupted(*, started: bool) -> Failure:
    return Failure(
        error="interrupted",
        message="This call was interrupted, and may have taken effect." if started else "This call was not run.",
        suggestion="Check whether it did before calling it again."
        if started
        else "Call it again if it is still needed.",
    )
