"""Verdicts as JUnit XML, for a CI server to show."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from workbench.lab.evals.suite import Verdict
from workbench.util.text import visible


def junit_xml(verdicts: list[Verdict]) -> str:
    errors = sum(verdict.status == "error" for verdict in verdicts)
    failures = sum(verdict.status != "passed" for verdict in verdicts) - errors
    root = Element("testsuites")
    counts = {"tests": str(len(verdicts)), "failures": str(failures), "errors": str(errors)}
    suite = SubElement(root, "testsuite", counts, name="workbench")
    for verdict in verdicts:
        case = SubElement(suite, "testcase", name=_text(verdict.name), classname="evals", time=f"{verdict.seconds:.3f}")
        if verdict.status != "passed":
            said = verdict.reasons + verdict.errors
            kind = "error" if verdict.status == "error" else "failure"
            detail = SubElement(case, kind, type=verdict.status, message=_text(said[0]))
            detail.text = _text("\n".join(said + verdict.sessions))
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _text(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return visible(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
