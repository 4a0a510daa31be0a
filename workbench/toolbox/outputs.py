"""The output of a tool call. Every failure reaches the model in the same flat shape."""

import json
import re
from typing import Any

from msgspec import Struct

from workbench.session.steps import Content, SandboxFile, text_of
from workbench.session.values import MAX_NESTING, check_nesting
from workbench.util.json_fields import Json

_ERROR_CODE = re.compile(r"[\w.-]{1,64}", re.ASCII)
_DEFAULT_SUGGESTION = "Tell the user what failed, or try another way."

# For `notes_on`.
NOT_DONE_HERE = "{} was not run by the process that answered a later call, so its effect may be missing."
STATE_LOST = "This call ended the run's tool process, and with it whatever {} kept in memory."


class ToolFailure(Struct, frozen=True, kw_only=True):
    """Why a tool call failed, and what the model should do about it."""

    error: str  # a short code, such as "timeout"
    message: str
    suggestion: str = _DEFAULT_SUGGESTION
    retry: bool = False  # the same call may work later
    retry_after_seconds: float | None = None
    details: Json = {}  # whatever else a tool put in the dict that it returned
    unrecoverable: bool = False  # only a person can help, so the run pauses

    @classmethod
    def from_fields(cls, fields: Json) -> "ToolFailure":
        """Read the fields of a `ToolError`, or a dict that a tool returned with an `error` key.

        That key may hold a code, a sentence, True, or a nested dict as many HTTP APIs give.
        """
        try:
            check_nesting(json.dumps(fields).encode(), fields)
        except (ValueError, RecursionError):
            return cls(error="bad_result", message=f"The tool's error is nested more than {MAX_NESTING} levels deep.")
        error, fields = _split_error(fields)
        is_code = not isinstance(error, bool) and bool(_ERROR_CODE.fullmatch(str(error)))
        message_parts = []
        if not is_code and error is not True:
            message_parts.append(str(error))
        if own_message := fields.pop("message", None):
            message_parts.append(str(own_message))
        default_message = str(error) if is_code else "The tool failed."
        wait = fields.pop("retry_after_seconds", None)
        if not (isinstance(wait, int | float) and 0 <= wait < 1e9):
            wait = None
        return cls(
            error=str(error) if is_code else "tool_error",
            message=": ".join(message_parts) or default_message,
            suggestion=str(fields.pop("suggestion", None) or _DEFAULT_SUGGESTION),
            retry=bool(fields.pop("retry", wait is not None)),
            retry_after_seconds=wait,
            unrecoverable=bool(fields.pop("unrecoverable", False)),
            details=fields,
        )

    @property
    def text(self) -> str:
        """The JSON that the model gets as the call's result."""
        fields: Json = {
            "error": self.error,
            "message": self.message,
            "suggestion": self.suggestion,
            "retry": self.retry,
        }
        if self.retry_after_seconds is not None:
            fields["retry_after_seconds"] = self.retry_after_seconds
        return json.dumps(fields | self.details, ensure_ascii=False)


def _split_error(fields: Json) -> tuple[Any, Json]:
    """The error's code or text, and a copy of the other fields. Those of a nested error dict are moved up."""
    others = dict(fields)
    error = others.pop("error")
    if not isinstance(error, dict):
        return error, others
    others = error | others
    inner_error = others.pop("error", None)
    error = others.pop("code", None) or others.pop("type", None) or inner_error or True
    if inner_error and inner_error is not error:
        others["cause"] = inner_error
    return error, others


class ToolOutput(Struct, kw_only=True):
    """Everything that one tool call produced. The model gets `failure` if there is one, and otherwise `content`."""

    content: Content = ""
    failure: ToolFailure | None = None
    output: str = ""  # what the tool printed
    traceback: str = ""
    retries: tuple[str, ...] = ()  # a sentence for each attempt that was retried
    lost: bool = False  # the call began and was cut off, so it may or may not have taken effect
    literal_labels: tuple[str, ...] = ()  # mask labels that the tool itself returned, and that hide nothing
    never_ran: bool = False  # no process could be started for it
    untrusted: bool = False  # it repeats untrusted output, whatever the tool's own setting
    files: tuple[SandboxFile, ...] = ()
    state_notes: tuple[str, ...] = ()  # see `Result`, for these two
    ran_files: dict[str, str] = {}
    opened: dict[str, bool] = {}  # the files that it opened, each with whether it wrote them

    @property
    def text(self) -> str:
        """What the model gets, as text."""
        return self.failure.text if self.failure else text_of(self.content)


def timed_out(name: str, seconds: float) -> ToolFailure:
    """The failure for a tool that ran past its timeout."""
    return ToolFailure(
        error="timeout",
        message=f"{name} did not answer within {seconds:g} seconds.",
        suggestion="Ask for less at once, or tell the user that it is not responding.",
        retry=True,
    )


def not_implemented(name: str) -> ToolFailure:
    """The failure for a tool that nothing here can run."""
    return ToolFailure(error="not_implemented", message=f"{name} cannot be run here.")


def denied(reason: str) -> ToolFailure:
    """The failure for a call that the user refused to approve."""
    return ToolFailure(
        error="denied",
        message=f"The user denied this call: {reason}" if reason.strip() else "The user denied this call.",
        suggestion="Do not call it again unless the user asks.",
    )


def interrupted(*, started: bool) -> ToolFailure:
    """The failure for a call that was cancelled, before or after it started."""
    if started:
        message = "This call was interrupted, and may have taken effect."
        suggestion = "Check whether it did before calling it again."
    else:
        message = "This call was not run."
        suggestion = "Call it again if it is still needed."
    return ToolFailure(error="interrupted", message=message, suggestion=suggestion)
