"""Figures as Markdown."""

import os
import platform
import re
import subprocess
from pathlib import Path

import click
import psutil


class Table:
    def __init__(self, *header: str) -> None:
        self.missed = False
        self._rows = [header, ("---",) * len(header)]

    def add(self, *cells: str, met: bool = True) -> None:
        """The last cell is the target, where the row has one."""
        self.missed |= not met
        self._rows.append(cells if met else (*cells[:-1], f"{cells[-1]} (**missed**)"))
        click.echo("  ".join(self._rows[-1]), err=True)

    def __str__(self) -> str:
        return "\n".join(f"| {' | '.join(row)} |" for row in self._rows)


def figure(value: float, unit: str) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 1 else 2}f} {unit}"


def machine(python: Path) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    version = subprocess.check_output([python, "--version"], text=True).strip()
    return (
        f"{psutil.cpu_count()} cores of {processor[1] if processor else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, Linux, {version}; load {os.getloadavg()[0]:.1f} at the start."
    )
