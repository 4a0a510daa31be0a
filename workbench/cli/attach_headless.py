"""`workbench attach --headless`: recording with no screen. The program's input and output stay its own."""

import asyncio
import signal
from contextlib import suppress

from workbench.cli.output import say
from workbench.debugger import Debugger, DebuggerObserver
from workbench.proxy.options import AttachOptions


def _tell(message: str) -> None:
    with suppress(OSError):  # a closed terminal must not keep us from ending the program
        say(f"workbench: {message}")


class _HeadlessAttach(DebuggerObserver):
    """Runs the program to its end, and prints the proxy's notices to stderr."""

    def __init__(self, options: AttachOptions) -> None:
        self.debugger = Debugger.attach(options, self)
        assert self.debugger.program
        self.program = self.debugger.program
        self._told_of_divergence = False
        self._ended = asyncio.Event()
        self._status = 0

    def on_notice(self, message: str) -> None:
        _tell(message)

    def on_program_change(self) -> None:
        # Once the program has ended, the summary says it.
        if self.program.divergence and self.program.exit_status is None and not self._told_of_divergence:
            self._told_of_divergence = True
            _tell(self.program.divergence)

    def on_program_exit(self, status: int) -> None:
        self._end(status)

    def _on_signal(self, number: int) -> None:
        if self.program.started and number == signal.SIGINT:  # the program decides what an interrupt means
            self.program.interrupt()
        else:
            self._end(128 + number)

    def _end(self, status: int) -> None:
        if not self._ended.is_set():
            self._status = status
            self._ended.set()

    async def run(self) -> int:
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # which it is under nohup
            numbers.append(signal.SIGHUP)
        for number in numbers:
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number)
        async with self.debugger:
            self.program.start(capture=False)
            if not self.program.started:
                _tell(f"Listening on {self.program.address} until ctrl+c. Run this in the program's terminal:")
                print(self.program.export_line, flush=True)
                _tell(f"Codex reads no such variable. After that line, start it as: {self.program.codex_line}")
            await self._ended.wait()
        if self.program.started:
            return self._status or int(self.program.skipped_replay)
        return 1 if self.program.divergence else 0


def run_headless(options: AttachOptions) -> int:
    """Record or replay a program, and return its exit status, or 1 if it succeeded without its replay."""
    attach = _HeadlessAttach(options)
    for problem in attach.debugger.session.problems:
        _tell(problem)
    status = asyncio.run(attach.run())
    _tell(attach.program.summary)
    return status
