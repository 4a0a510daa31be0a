"""A session in formats made for other people."""

from importlib import import_module
from types import ModuleType
from typing import Literal

from workbench.errors import InputError
from workbench.session.tree import Session

Format = Literal["markdown", "html", "otlp"]


def export(session: Session, format: Format, *, raw: bool) -> str:
    """Unless `raw`, keys and personal details are masked."""
    report: str = _writer(format).render(_shareable(session, raw))
    return report


def send_otlp(session: Session, endpoint: str, *, raw: bool) -> int:
    """Send the current branch to an OTLP/HTTP receiver. Returns how many spans it took."""
    sent: int = _writer("otlp").send(_shareable(session, raw), endpoint)
    return sent


def _shareable(session: Session, raw: bool) -> Session:
    from workbench.formats.reports.privacy import masked

    return session if raw else masked(session)


def _writer(format: Format) -> ModuleType:
    """Imported on first use: each has a slow import of its own, and one needs an extra."""
    try:
        return import_module(f"{__name__}.{format}")
    except ModuleNotFoundError as error:
        if not str(error.name).startswith(("opentelemetry", "google")):
            raise
        raise InputError(
            "The otlp format needs the OpenTelemetry SDK. Install the `otlp` extra: `uv sync --extra otlp` in a "
            "checkout, or `agent-workbench-tui[otlp]` wherever you installed the workbench."
        ) from None
