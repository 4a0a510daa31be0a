"""Verdicts as JUnit XML, for a CI server to show."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from workbench.lab.evals.verdicts import Verdict
from workbench.util.text import visible


def junit_xml(verdicts: list[Verdict]) -> str:
    statuses = Counter(verdict.status for verdict in verdicts)
    errors = statuses["error"] + statuses["inconclusive"]
    failures = len(verdicts) - statuses["passed"] - errors
    root = Element("testsuites")
    counts = {"tests": str(len(verdicts)), "failures": str(failures), "errors": str(errors)}
    suite = SubElement(root, "testsuite", counts, name="workbench")
    for verdict in verdicts:
        case = SubElement(
            suite, "testcase", name=_xml_safe(verdict.title), classname="evals", time=f"{verdict.seconds:.3f}"
        )
        if verdict.status != "passed":
            messages = verdict.reasons + verdict.errors
            kind = "error" if verdict.status in ("error", "inconclusive") else "failure"
            detail = SubElement(case, kind, type=verdict.status, message=_xml_safe(messages[0]))
            detail.text = _xml_safe("\n".join(messages + verdict.sessions))
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _xml_safe(text: str) -> str:
    """Spell out control characters, which XML cannot hold even when they are escaped."""
    return visible(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
