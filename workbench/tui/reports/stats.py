"""Statistics over many sessions, as tables with small bar charts."""

from collections.abc import Mapping

from rich.style import Style

from workbench.analysis.stats import DayStats, Stats, ToolStats, UsageStats
from workbench.session.spend import compact
from workbench.tui.labels import duration, joined
from workbench.tui.lines.blocks import BLANK, LineDocument, Section, StyledTexts, bar, heading, paragraph, table
from workbench.tui.theme import ACCENT, BAD, GOOD, MODEL, MUTED, STRONG, TOOL, WARN
from workbench.util.text import counted

_BAR_CELLS = 16
_DAYS_SHOWN = 30


def stats_page(stats: Stats) -> LineDocument:
    """Show the totals, and then a table each for tools, loop depth, aborts, skill loads, models and days."""
    if not stats.runs:
        return [[BLANK, paragraph(("There are no runs to count yet. Send a message first.", MUTED))]]
    usage = stats.usage
    totals = [
        counted(stats.sessions, "session"),
        counted(stats.runs, "run"),
        counted(stats.turns, "turn"),
        f"{_percent(stats.abort_rate)} aborted",
        f"{compact(usage.input_tokens + usage.output_tokens)} tokens",
        f"cost {usage.dollars}",
    ]
    depth_counts = {str(depth): turns for depth, turns in stats.depths.items()}
    abort_counts = {cause: abort.count for cause, abort in stats.aborts.items()}
    return [
        [BLANK, paragraph(*joined([(total, STRONG) for total in totals]))],
        _tools_table(stats.tools),
        _bar_chart("Loop depth", ["model calls", "turns"], depth_counts, MODEL),
        _bar_chart("Aborts", ["cause", "times"], abort_counts, BAD),
        _bar_chart("Skill loads", ["skill", "loads"], stats.skill_loads, GOOD),
        _models_table(stats.models),
        _days_table(stats.days),
    ]


def _percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.0%}"


def _seconds(seconds: float | None) -> str:
    return "-" if seconds is None else duration(seconds)


def _titled_table(title: str, column_names: list[str], rows: list[list[StyledTexts]]) -> Section:
    if not rows:
        return [heading(title, ("none", MUTED))]
    header: list[StyledTexts] = [[(name, MUTED)] for name in column_names]
    return [heading(title), table([header, *rows], headed=False)]


def _bar_chart(title: str, column_names: list[str], counts: Mapping[str, int], style: Style) -> Section:
    """Make a table of names and counts, with a third column of bars."""
    largest = max(counts.values(), default=1)
    rows: list[list[StyledTexts]] = []
    for name, count in counts.items():
        rows.append([[name], [f"{count:,}"], bar(count / largest, _BAR_CELLS, style)])
    return _titled_table(title, [*column_names, ""], rows)


def _inferred_note(tool: ToolStats) -> str:
    return " inferred" if tool.inferred_errors else ""


def _tools_table(tools: Mapping[str, ToolStats]) -> Section:
    most_calls = max((tool.calls for tool in tools.values()), default=1)
    rows: list[list[StyledTexts]] = [
        [
            [(name, TOOL)],
            [f"{tool.calls:,}"],
            bar(tool.calls / max(most_calls, 1), _BAR_CELLS, TOOL),
            [(_percent(tool.success_rate), WARN if tool.errors else GOOD), (_inferred_note(tool), MUTED)],
            [_seconds(tool.p50_seconds)],
            [_seconds(tool.p95_seconds)],
        ]
        for name, tool in tools.items()
    ]
    return _titled_table("Tools", ["tool", "calls", "", "success", "p50", "p95"], rows)


def _models_table(models: Mapping[str, UsageStats]) -> Section:
    rows: list[list[StyledTexts]] = [
        [
            [(name, MODEL)],
            [f"{usage.model_calls:,}"],
            [compact(usage.input_tokens)],
            [compact(usage.output_tokens)],
            [_percent(usage.cache_hit_rate)],
            [usage.dollars],
        ]
        for name, usage in models.items()
    ]
    return _titled_table("Models", ["model", "calls", "in", "out", "cache hits", "cost"], rows)


def _days_table(days: Mapping[str, DayStats]) -> Section:
    recent = list(days.items())[-_DAYS_SHOWN:]
    most_runs = max(day.runs for _, day in recent)
    rows: list[list[StyledTexts]] = [
        [
            [date],
            [f"{day.runs:,}"],
            bar(day.runs / max(most_runs, 1), 10, ACCENT),
            _failure_rate(day.abort_rate),
            _failure_rate(day.error_rate),
            [f"{day.mean_depth or 0:.1f}"],
            [day.usage.dollars],
        ]
        for date, day in recent
    ]
    return _titled_table("By day", ["day", "runs", "", "aborted", "tool errors", "depth", "cost"], rows)


def _failure_rate(rate: float | None) -> StyledTexts:
    return [*bar(rate or 0, 5, BAD), f" {_percent(rate)}"]
