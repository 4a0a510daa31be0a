"""Figures over many sessions, with small charts."""

from collections.abc import Mapping

from rich.style import Style

from workbench.analysis.stats import Day, Stats, ToolStats, Usage
from workbench.session.spend import compact
from workbench.tui.labels import duration, joined
from workbench.tui.lines.blocks import BLANK, Document, Section, Spans, bar, heading, paragraph, table
from workbench.tui.theme import ACCENT, BAD, GOOD, MODEL, MUTED, STRONG, TOOL, WARN
from workbench.util.text import counted

_BAR_CELLS = 16
_DAYS_SHOWN = 30


def stats_page(stats: Stats) -> Document:
    if not stats.runs:
        return [[BLANK, paragraph(("There are no runs to count yet. Send a message first.", MUTED))]]
    usage = stats.usage
    totals = [
        counted(stats.sessions, "session"),
        counted(stats.runs, "run"),
        f"{_percent(stats.abort_rate)} aborted",
        f"{compact(usage.input_tokens + usage.output_tokens)} tokens",
        f"cost {usage.dollars}",
    ]
    most_calls = max((tool.calls for tool in stats.tools.values()), default=1)
    days = dict(list(stats.days.items())[-_DAYS_SHOWN:])
    most_runs = max(day.runs for day in days.values())
    return [
        [BLANK, paragraph(*joined([(each, STRONG) for each in totals]))],
        _table("Tools", "tool,calls,,success,p50,p95", [_tool(n, tool, most_calls) for n, tool in stats.tools.items()]),
        _chart("Loop depth", "model calls,runs,", {str(depth): n for depth, n in stats.depths.items()}, MODEL),
        _chart("Aborts", "cause,times,", {cause: abort.count for cause, abort in stats.aborts.items()}, BAD),
        _chart("Skill loads", "skill,loads,", stats.skill_loads, GOOD),
        _table("Models", "model,calls,in,out,cache hits,cost", [_model(*pair) for pair in stats.models.items()]),
        _table("By day", "day,runs,,aborted,tool errors,depth,cost", [_day(*pair, most_runs) for pair in days.items()]),
    ]


def _percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.0%}"


def _table(title: str, header: str, rows: list[list[Spans]]) -> Section:
    if not rows:
        return [heading(title, ("none", MUTED))]
    return [heading(title), table([[[(name, MUTED)] for name in header.split(",")], *rows], headed=False)]


def _chart(title: str, header: str, counts: Mapping[str, int], style: Style) -> Section:
    most = max(counts.values(), default=1)
    return _table(title, header, [[[name], [f"{n:,}"], bar(n / most, _BAR_CELLS, style)] for name, n in counts.items()])


def _tool(name: str, tool: ToolStats, most: int) -> list[Spans]:
    times: list[Spans] = [["-" if each is None else duration(each)] for each in (tool.p50_seconds, tool.p95_seconds)]
    success = (_percent(tool.success_rate), WARN if tool.errors else GOOD)
    return [[(name, TOOL)], [f"{tool.calls:,}"], bar(tool.calls / max(most, 1), _BAR_CELLS, TOOL), [success], *times]


def _model(name: str, usage: Usage) -> list[Spans]:
    figures = [f"{usage.model_calls:,}", compact(usage.input_tokens), compact(usage.output_tokens)]
    return [[(name, MODEL)], *([each] for each in [*figures, _percent(usage.cache_hit_rate), usage.dollars])]


def _day(date: str, day: Day, most: int) -> list[Spans]:
    rates: list[Spans] = [[*bar(rate or 0, 5, BAD), f" {_percent(rate)}"] for rate in (day.abort_rate, day.error_rate)]
    runs = bar(day.runs / max(most, 1), 10, ACCENT)
    return [[date], [f"{day.runs:,}"], runs, *rates, [f"{day.mean_depth or 0:.1f}"], [day.usage.dollars]]
