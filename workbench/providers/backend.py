"""What every model back end has in common."""

import re
from typing import TYPE_CHECKING, Protocol

from workbench.errors import WorkbenchError
from workbench.session.steps import StopReason
from workbench.util.json_fields import Json, as_dict, as_text

if TYPE_CHECKING:
    from workbench.session.request import Request

FRAME_SECONDS = 1 / 15  # how often a streaming reply is read and drawn
OFFLINE = "offline"

_HINTS = {
    401: "Check the API key.",
    402: "Check the account's billing.",
    403: "The key may not use this model.",
    404: "Check the model's name and the base URL.",
}
_TOO_LONG = re.compile(r"prompt is too long|context[ _](length|size|window)", re.IGNORECASE)
_THINKING_REJECTED = re.compile(
    r"bound to a different conversation|in \W{0,2}(redacted_)?thinking\W{0,2} block"
    r"|encrypted content.{0,200}could not be|Corrupted thought signature"
)
_CONTAINER_GONE = re.compile(r"container.{0,120}(expired|not found|no longer)|expired.{0,40}container", re.IGNORECASE)
# The types and codes of errors that may pass, for those that come inside a response with status 200.
_PASSING_ERRORS = re.compile(r"overloaded|rate_limit|api_error|server_error|timeout|unavailable|\b(408|429|5\d\d)\b")


class OnDelta(Protocol):
    def __call__(self, kind: str, text: str, /) -> None:
        """More of a reply has arrived. `kind` is "text" or "thinking", or "tool_use" with the tool's name."""


class Backend(Protocol):
    """One way to reach a model."""

    async def answer(self, request: "Request", on_delta: OnDelta | None) -> Json:
        """Send a request once, and return the reply as a Messages API message. Raises ModelError."""

    async def close(self) -> None: ...


class ModelError(WorkbenchError):
    """A request got no whole reply."""

    def __init__(
        self,
        message: str,
        *,
        reason: StopReason = "api_error",
        transient: bool = False,
        rate_limited: bool = False,
        retry_after: float | None = None,
        partial: str = "",
        status: int = 0,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.transient = transient  # trying again may help
        self.rate_limited = rate_limited  # fewer calls at once may help
        self.retry_after = retry_after  # the seconds that the server asked us to wait
        self.partial = partial  # the text that arrived before the failure
        self.status = status  # of the HTTP response, if it was an error


def status_error(status: int, body: object, headers: dict[str, str]) -> ModelError:
    """The failure that an HTTP error response stands for. `headers` has lower-case names."""
    fields = _error_fields(body)
    hint = _HINTS.get(status, "")
    if 300 <= status < 400:
        hint = f"It redirects to {headers.get('location')}. If the key may go there, change the base URL."
    wait = headers.get("retry-after", "")
    error = ModelError(
        f"The API answered {status}{_described(fields)}. {hint}".strip(),
        transient=_is_transient(status, headers),
        rate_limited=status in (429, 529),
        retry_after=float(wait) if _is_number(wait) else None,
        partial=as_text(fields.get("failed_generation")),
        status=status,
    )
    if status == 413:
        error.reason = "prompt_too_long"
    elif status in (400, 404):
        error.reason = _cause_of(str(error))
    return error


def stream_error(detail: object, partial: str) -> ModelError:
    """The failure that an error inside a response with status 200 stands for."""
    fields = _error_fields(detail)
    kinds = " ".join(str(fields.get(name)) for name in ("type", "code", "status_code"))
    message = f"The stream failed with{_described({'type': 'an error'} | fields)}."
    reason = _cause_of(message)
    transient = reason == "api_error" and bool(_PASSING_ERRORS.search(kinds))
    partial = as_text(fields.get("failed_generation")) or partial
    rate_limited = "overloaded" in kinds or "rate_limit" in kinds or "429" in kinds
    return ModelError(message, reason=reason, transient=transient, rate_limited=rate_limited, partial=partial)


def _error_fields(body: object) -> Json:
    if isinstance(body, list) and body:  # as Gemini sends it
        body = body[0]
    detail = body.get("error", body) if isinstance(body, dict) else body
    return detail if isinstance(detail, dict) else {"message": detail}


def _described(fields: Json) -> str:
    """An error's type and words, with the cause that OpenRouter passes on and the call that Groq refused."""
    kind = f" {fields['type']}" if fields.get("type") else ""
    words = _shortened(fields.get("message") if "message" in fields else fields)
    if cause := as_dict(fields.get("metadata")).get("raw"):
        words += f": {_shortened(cause)}"
    if generation := fields.get("failed_generation"):
        words += f". The model wrote: {_shortened(generation)}"
    return f"{kind}: {words}"


def _shortened(value: object) -> str:
    return " ".join(str(value or "").split())[:1000].rstrip(".")


def _cause_of(message: str) -> StopReason:
    """No server has codes for these, so they are known by their words."""
    if _TOO_LONG.search(message):
        return "prompt_too_long"
    if _THINKING_REJECTED.search(message):
        return "thinking_rejected"
    if _CONTAINER_GONE.search(message):
        return "container_expired"
    return "api_error"


def _is_transient(status: int, headers: dict[str, str]) -> bool:
    should_retry = headers.get("x-should-retry")
    if should_retry in ("true", "false"):
        return should_retry == "true"
    return status in (408, 409, 429) or status >= 500


def _is_number(text: str) -> bool:
    return text.replace(".", "", 1).isdecimal()


def unreachable(url: object, error: BaseException) -> ModelError:
    """The failure to connect, described by the innermost cause of `error`."""
    while cause := error.__cause__:
        error = cause
    return ModelError(f"Cannot reach {url}: {str(error).rstrip('.') or type(error).__name__}.", transient=True)
