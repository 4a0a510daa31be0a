"""The types of the arguments that take one of a few fixed words, for front ends to annotate with."""

from workbench.exporters import Format
from workbench.lab.rerun import AnswerSource
from workbench.loop.runner import StepMode

__all__ = ["AnswerSource", "Format", "StepMode"]
