"""A suite's results as a short piece of Markdown, for a pull request."""

import re
from collections import Counter

from workbench.lab.evals.comparison import SuiteResult, trigger_totals
from workbench.lab.evals.verdicts import Verdict
from workbench.util.text import one_line

_NAMES_SHOWN = 10


def markdown_summary(verdicts: list[Verdict], result: SuiteResult | None = None) -> str:
    """Names and reasons are set as code, so that a model's words can make no link, image or mention."""
    counts = Counter(verdict.status for verdict in verdicts)
    blocks = ["### Tests: " + ", ".join(f"{count} {status}" for status, count in counts.items())]
    if result:
        header, *rows = result.table
        cells = [header, ["---"] * len(header), *([_code(name).replace("|", "\\|"), *rest] for name, *rest in rows)]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in cells))
        for change in result.changes:
            blocks.append(_escaped(change.conclusion))
            blocks.append("\n".join(_named_list(title, names) for title, names in change.lists.items()))
        if result.flaky and not result.changes:
            blocks.append(_named_list("flaky", result.flaky))
    blocks += map(_escaped, trigger_totals(verdicts))

    failures = [verdict for verdict in verdicts if verdict.status != "passed"]
    if failures:
        broken = set(result.broken if result else ())
        failures.sort(key=lambda verdict: verdict.name not in broken)
        lines = [
            f"- {_code(verdict.title)} {verdict.status}: {_code([*verdict.reasons, *verdict.errors][0])}"
            for verdict in failures[:_NAMES_SHOWN]
        ]
        if len(failures) > _NAMES_SHOWN:
            lines.append(f"- and {len(failures) - _NAMES_SHOWN} more")
        blocks += ["Did not pass:", "\n".join(lines)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _named_list(title: str, names: list[str]) -> str:
    more = f", and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f"- **{len(names)} {title}:** {', '.join(map(_code, names[:_NAMES_SHOWN]))}{more}"


def _code(text: str) -> str:
    text = one_line(text, 200)
    if "`" not in text:
        return f"`{text}`"
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {text} {fence}"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>~#@&|]", r"\\\g<0>", one_line(text, 400))
