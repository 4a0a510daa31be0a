"""The types in which a fix gives its plan and findings, for front ends. Importing this imports the lab."""

from workbench.lab.fix.attempts import Fix
from workbench.lab.fix.proving import FixAttempt
from workbench.lab.fix.sampling import SampledSide

__all__ = ["Fix", "FixAttempt", "SampledSide"]
