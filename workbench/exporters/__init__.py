"""A session in formats made for other people."""

import os
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Literal

from workbench.agent.environment import Environment
from workbench.errors import missing_extra
from workbench.session.tree import Session

Format = Literal["markdown", "html", "otlp"]


def export(session: Session, format: Format, *, raw: bool, variables: Sequence[Environment] = (os.environ,)) -> str:
    """Unless `raw`, keys, the secrets in `variables` and personal details are masked."""
    report: str = _writer(format).render(_shareable(session, raw, variables))
    return report


def send_otlp(session: Session, endpoint: str, *, raw: bool, variables: Sequence[Environment] = (os.environ,)) -> int:
    """Send the current branch to an OTLP/HTTP receiver. Returns how many spans it took."""
    sent: int = _writer("otlp").send(_shareable(session, raw, variables), endpoint)
    return sent


def _shareable(session: Session, raw: bool, variables: Sequence[Environment]) -> Session:
    from workbench.exporters.privacy import masked

    return session if raw else masked(session, *variables)


def _writer(format: Format) -> ModuleType:
    """Imported on first use: each has a slow import of its own, and one needs an extra."""
    try:
        return import_module(f"{__name__}.{format}")
    except ModuleNotFoundError as error:
        if not str(error.name).startswith(("opentelemetry", "google")):
            raise
        raise missing_extra("The otlp format", "otlp") from None
