"""Recording with no screen. The program's input and output stay its own."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress

from workbench.proxy.attachment import Attachment
from workbench.proxy.observer import ProxyObserver
from workbench.proxy.options import AttachOptions


class _Reporter(ProxyObserver):
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say

    def on_divergence(self, message: str) -> None:
        self.on_notice(message)

    def on_notice(self, message: str) -> None:
        with suppress(OSError):  # a closed terminal must not keep us from ending the program
            self._say(f"workbench: {message}")


def run_headless(options: AttachOptions, say: Callable[[str], None]) -> int:
    """Returns the program's exit status."""
    reporter = _Reporter(say)
    attachment = Attachment(options, reporter)
    for problem in attachment.session.problems:
        reporter.on_notice(problem)
    status = asyncio.run(_run(attachment, reporter))
    reporter.on_notice(attachment.summary)
    return status


async def _run(attachment: Attachment, reporter: ProxyObserver) -> int:
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[int] = loop.create_future()

    def on_signal(number: int) -> None:
        child = attachment.child
        if child and number == signal.SIGINT:  # the program decides what an interrupt means
            if not child.shares_terminal:  # or it has had its own
                child.send(number)
        elif not ended.done():
            ended.set_result(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            loop.add_signal_handler(number, on_signal, number)
    async with attachment:
        attachment.start_program(capture=False)
        if child := attachment.child:
            await asyncio.wait([child.exited, ended], return_when=asyncio.FIRST_COMPLETED)
            return ended.result() if ended.done() else child.exited.result()
        reporter.on_notice(f"Listening on {attachment.url} until ctrl+c. Run this in the program's terminal:")
        print(attachment.export_line, flush=True)
        await ended
        return int(bool(attachment.replay and attachment.replay.divergence))
