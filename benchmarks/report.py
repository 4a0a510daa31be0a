"""Figures as Markdown."""

import os
import platform
import re
import subprocess
from pathlib import Path

import click
import psutil


class Table:
    """A Markdown table that remembers whether any row missed its target."""

    def __init__(self, *header: str) -> None:
        self.missed = False
        self._rows = [header, ("---",) * len(header)]

    def add(self, *cells: str, met: bool = True) -> None:
        """Add a row, and print it as progress. The last cell is the target, where the row has one."""
        if not met:
            self.missed = True
            cells = (*cells[:-1], f"{cells[-1]} (**missed**)")
        self._rows.append(cells)
        click.echo("  ".join(self._rows[-1]), err=True)

    def __str__(self) -> str:
        return "\n".join(f"| {' | '.join(row)} |" for row in self._rows)


def figure(value: float, unit: str) -> str:
    """A value with its unit. Smaller values get more decimals."""
    if value >= 100:
        return f"{value:,.0f} {unit}"
    if value >= 1:
        return f"{value:.1f} {unit}"
    return f"{value:.2f} {unit}"


def machine(python: Path) -> str:
    """A sentence about the hardware, the Python and the load."""
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    version = subprocess.check_output([python, "--version"], text=True).strip()
    return (
        f"{psutil.cpu_count()} cores of {processor[1] if processor else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, Linux, {version}; load {os.getloadavg()[0]:.1f} at the start."
    )
