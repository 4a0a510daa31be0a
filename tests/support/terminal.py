"""A program on a real pseudo-terminal, with an emulator to read its screen."""

import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios
import time

import pyte

_KEYBOARD_PROTOCOL = re.compile(rb"\x1b\[[<>][0-9]*u|\x1b\[\?[0-9]+\$p")  # pyte would print the ends of these


class Terminal:
    def __init__(self, command, folder, size=(120, 32), **variables):
        self._ours, self._theirs = os.openpty()
        self.output = b""
        self.screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self.screen)
        self._set_size(*size)
        self._modes = termios.tcgetattr(self._theirs)
        environment = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
        self.process = subprocess.Popen(
            [*map(str, command)],
            cwd=folder,
            env=environment | {"TERM": "xterm-256color", "LANG": "C.UTF-8"} | variables,
            stdin=self._theirs,
            stdout=self._theirs,
            stderr=self._theirs,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()
        os.close(self._theirs)

    @property
    def text(self):
        return "\n".join(self.screen.display)

    @property
    def restored(self):
        """Its modes are as they were, and it has left the alternate screen and shows the cursor."""
        left = self.output.rfind(b"\x1b[?1049l") > self.output.rfind(b"\x1b[?1049h")
        return left and not self.screen.cursor.hidden and termios.tcgetattr(self._theirs) == self._modes

    def _set_size(self, columns, rows):
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self._set_size(columns, rows)
        self.process.send_signal(signal.SIGWINCH)

    def hang_up(self):
        """Close it, as closing its window does."""
        if self._ours is not None:
            os.close(self._ours)
            self._ours = None

    def send(self, keys):
        data = keys.encode()
        while data:
            data = data[os.write(self._ours, data[:1000]) :]

    def _read(self):
        data = b""
        while self._ours is not None and len(data) < 100_000 and select.select([self._ours], [], [], 0.03)[0]:
            data += os.read(self._ours, 1 << 16)
        self.output += data
        self._stream.feed(_KEYBOARD_PROTOCOL.sub(b"", data))

    def until(self, condition):
        deadline = time.monotonic() + 40
        while not condition():
            assert time.monotonic() < deadline, "\n" + self.text
            self._read()

    def see(self, *texts):
        self.until(lambda: all(text in shown for shown in [self.text] for text in texts))

    def wait(self):
        """Returns the exit status."""
        if self._ours is not None:
            self.until(lambda: self.process.poll() is not None)
            self._read()
        return self.process.wait(40)
