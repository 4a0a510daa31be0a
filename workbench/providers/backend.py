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
_TOO_LONG = ("prompt is too long", "context length", "context size", "context window")


class OnDelta(Protocol):
    def __call__(self, kind: str, text: str, /) -> None:
        """More of a reply has arrived. `kind` is "text" or "thinking", or "tool_use" with the tool's name."""


class Backend(Protocol):
    async def answer(self, request: Request, on_delta: OnDelta | None) -> Json:
        """One attempt at a whole Messages API message."""

    async def close(self) -> None: ...


class ModelError(WorkbenchError):
    """A request got no whole reply."""

    def __init__(
        self,
        message: str,
        *,
        reason: StopReason = "api_error",
        transient: bool = False,
        retry_after: float | None = None,
        partial: str = "",
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.transient = transient
        self.retry_after = retry_after
        self.partial = partial


def status_error(status: int, body: object, headers: dict[str, str]) -> ModelError:
    """The failure that an HTTP error response stands for. `headers` has lower-case names."""
    detail = body.get("error", body) if isinstance(body, dict) else body
    fields = detail if isinstance(detail, dict) else {"message": detail}
    said = " ".join(str(fields.get("message") or detail or "").split())[:1000]
    kind = f" {fields['type']}" if fields.get("type") else ""
    message = f"The API answered {status}{kind}: {said.rstrip('.')}. {_HINTS.get(status, '')}".strip()
    if status == 413 or (status == 400 and any(words in said.lower() for words in _TOO_LONG)):
        return ModelError(message, reason="prompt_too_long")
    if status == 400 and "bound to a different conversation" in said:
        return ModelError(message, reason="thinking_rejected")
    usually = status in (408, 409, 429) or status >= 500
    transient = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), usually)
    wait = headers.get("retry-after", "")
    return ModelError(message, transient=transient, retry_after=float(wait) if _is_number(wait) else None)


def _is_number(text: str) -> bool:
    return text.replace(".", "", 1).isdecimal()


def unreachable(url: object, error: BaseException) -> ModelError:
    while cause := error.__cause__:
        error = cause
    return ModelError(f"Cannot reach {url}: {str(error).rstrip('.') or type(error).__name__}.", transient=True)
