"""The types of the arguments that take one of a few fixed words, for front ends to annotate with."""

from workbench.exporters import ExportFormat
from workbench.lab.conversation import UserSource
from workbench.lab.rerun import RerunSource
from workbench.loop.runner import StepMode

__all__ = ["ExportFormat", "RerunSource", "StepMode", "UserSource"]
