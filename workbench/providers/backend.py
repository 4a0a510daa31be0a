"""What every model back end has in common."""

from typing import Protocol

from workbench.errors import WorkbenchError
from workbench.session.request import Request
from workbench.session.steps import StopReason
from workbench.util.json_fields import Json

FRAME_SECONDS = 1 / 15  # how often a streaming reply is read and drawn
OFFLINE = "offline"
OPENAI_PREFIX = "openai:"

_HINTS = {
    401: "Check the API key.",
    402: "Check the account's billing.",
    403: "The key may not use this model.",
    404: "Check the model's name and the base URL.",
}
_TOO_LONG_PHRASES = ("prompt is too long", "context length", "context size", "context window")


class OnDelta(Protocol):
    def __call__(self, kind: str, text: str, /) -> None:
        """More of a reply has arrived. `kind` is "text" or "thinking", or "tool_use" with the tool's name."""


class Backend(Protocol):
    """One way to reach a model."""

    async def answer(self, request: Request, on_delta: OnDelta | None) -> Json:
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
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.transient = transient  # trying again may help
        self.rate_limited = rate_limited  # fewer calls at once may help
        self.retry_after = retry_after  # the seconds that the server asked us to wait
        self.partial = partial  # the text that arrived before the failure


def status_error(status: int, body: object, headers: dict[str, str]) -> ModelError:
    """The failure that an HTTP error response stands for. `headers` has lower-case names."""
    detail = body.get("error", body) if isinstance(body, dict) else body
    fields = detail if isinstance(detail, dict) else {"message": detail}
    reason_given = " ".join(str(fields.get("message") or detail or "").split())[:1000]
    kind = f" {fields['type']}" if fields.get("type") else ""
    message = f"The API answered {status}{kind}: {reason_given.rstrip('.')}. {_HINTS.get(status, '')}".strip()
    if status == 413 or (status == 400 and any(words in reason_given.lower() for words in _TOO_LONG_PHRASES)):
        return ModelError(message, reason="prompt_too_long")
    if status == 400 and "bound to a different conversation" in reason_given:
        return ModelError(message, reason="thinking_rejected")
    wait = headers.get("retry-after", "")
    retry_after = float(wait) if _is_number(wait) else None
    return ModelError(
        message, transient=_is_transient(status, headers), rate_limited=status in (429, 529), retry_after=retry_after
    )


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
