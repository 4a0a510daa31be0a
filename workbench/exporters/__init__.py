"""Exports a session as a Markdown report, an HTML page or OpenTelemetry spans.

Each format is imported on first use, because their libraries are slow to import and OpenTelemetry is optional.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from workbench.agent.environment import Environment
from workbench.errors import missing_extra
from workbench.session.tree import Session

ExportFormat = Literal["markdown", "html", "otlp"]


def export(
    session: Session, format: ExportFormat, *, raw: bool, variables: Sequence[Environment] = (os.environ,)
) -> str:
    """Render a session in a format. Unless `raw`, API keys, secrets in `variables` and personal data are masked."""
    match format:
        case "markdown":
            from workbench.exporters.markdown import render
        case "html":
            from workbench.exporters.html import render
        case "otlp":
            with _needs_otlp_extra():
                from workbench.exporters.otlp import render
    return render(_mask_unless_raw(session, raw, variables))


def send_otlp(session: Session, endpoint: str, *, raw: bool, variables: Sequence[Environment] = (os.environ,)) -> int:
    """Send the current branch to an OTLP/HTTP receiver, masked as in `export`. Returns the number of spans sent."""
    with _needs_otlp_extra():
        from workbench.exporters.otlp import send
    return send(_mask_unless_raw(session, raw, variables), endpoint)


def _mask_unless_raw(session: Session, raw: bool, variables: Sequence[Environment]) -> Session:
    from workbench.exporters.privacy import masked

    return session if raw else masked(session, *variables)


@contextmanager
def _needs_otlp_extra() -> Iterator[None]:
    """Turn a failed import of OpenTelemetry or protobuf into an error that says how to install them."""
    try:
        yield
    except ModuleNotFoundError as error:
        if not str(error.name).startswith(("opentelemetry", "google")):
            raise
        raise missing_extra("The otlp format", "otlp") from None
