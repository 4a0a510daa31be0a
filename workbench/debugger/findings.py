"""The types in which experiments give their plans and findings, for front ends that show them.

Importing this imports the lab, so the screen does it only once an experiment is asked for.
"""

from workbench.lab import DEFAULT_WHY_BUDGET
from workbench.lab.budget import Budget
from workbench.lab.evals.case import EVALS, Case
from workbench.lab.evals.comparison import SuiteResult, trigger_totals
from workbench.lab.evals.junit import junit_xml
from workbench.lab.evals.suite import Suite
from workbench.lab.evals.summary import markdown_summary
from workbench.lab.evals.verdicts import Expectation, Verdict
from workbench.lab.samples import Sample, Sampling, SamplingSide
from workbench.lab.why import wording as why_wording
from workbench.lab.why.experiment import Why
from workbench.lab.why.pieces import Piece

__all__ = [
    "DEFAULT_WHY_BUDGET",
    "EVALS",
    "Budget",
    "Case",
    "Expectation",
    "Piece",
    "Sample",
    "Sampling",
    "SamplingSide",
    "Suite",
    "SuiteResult",
    "Verdict",
    "Why",
    "junit_xml",
    "markdown_summary",
    "trigger_totals",
    "why_wording",
]
