"""A program on a real pseudo-terminal, and the screen that its output makes."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyte

UP, DOWN, RIGHT, LEFT = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D"


class Terminal:
    def __init__(
        self,
        command: Sequence[str],
        size: tuple[int, int] = (120, 40),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.screen = pyte.Screen(*size)
        self.output = b""
        self._stream = pyte.ByteStream(self.screen)
        inherited = {k: v for k, v in os.environ.items() if k in ("PATH", "HOME", "PYTHONPATH")}
        variables = inherited | {"TERM": "xterm-256color", "LANG": "C.UTF-8"}
        self.fd, device = os.openpty()
        _set_size(device, size)
        variables |= environment or {}
        for number in (signal.SIGINT, signal.SIGHUP):
            # A background job or nohup ignores them, and so would the program. A handler is reset.
            if signal.getsignal(number) == signal.SIG_IGN:
                signal.signal(number, lambda *_: None)
        self.started = time.perf_counter()
        # A new session's first open of a terminal makes it the one that controls the session.
        opening = ["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(device), *command]
        self._process = subprocess.Popen(
            opening, stdin=device, env=variables, start_new_session=True
        )
        self.pid = self._process.pid
        os.close(device)

    @property
    def text(self) -> str:
        return "\n".join(self.screen.display)

    def send(self, keys: str) -> float:
        """Returns the time of sending."""
        now = time.perf_counter()
        os.write(self.fd, keys.encode())
        return now

    def resize(self, size: tuple[int, int]) -> None:
        self.screen.resize(size[1], size[0])
        _set_size(self.fd, size)

    def read(self, quiet: float) -> list[tuple[float, bytes]]:
        """What arrives until a silence of `quiet` seconds, with the times. It is not yet parsed,
        which would be slow enough to distort them."""
        chunks = []
        while select.select([self.fd], [], [], quiet)[0]:
            try:
                data = os.read(self.fd, 1 << 16)
            except OSError:  # the program has ended
                break
            if not data:
                break
            chunks.append((time.perf_counter(), data))
        return chunks

    def feed(self, data: bytes) -> None:
        self.output += data
        self._stream.feed(data)

    def settle(self, quiet: float = 0.3) -> list[tuple[float, bytes]]:
        chunks = self.read(quiet)
        self.feed(b"".join(data for _, data in chunks))
        return chunks

    def until(self, *texts: str, absent: str | None = None, seconds: float = 60) -> float:
        """The time at which the screen first had all of `texts`, and not `absent`."""
        deadline, last = time.perf_counter() + seconds, time.perf_counter()
        pending: list[tuple[float, bytes]] = []
        now = self.text
        while not all(text in now for text in texts) or (absent and absent in now):
            if time.perf_counter() > deadline:
                raise TimeoutError(f"{texts} did not appear on:\n{now}")
            if pending := pending or self.read(0.05):
                last, data = pending.pop(0)
                self.feed(data)
                now = self.text
        self.feed(b"".join(data for _, data in pending))
        return last

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def wait(self, seconds: float = 30) -> int:
        """The exit status, or minus the signal that ended the program."""
        deadline = time.perf_counter() + seconds
        while self._process.poll() is None:
            if time.perf_counter() > deadline:
                self._process.kill()
                raise TimeoutError(f"it did not end:\n{self.text}")
            self.settle(0.005) if self.fd >= 0 else time.sleep(0.005)
        if self.fd >= 0:
            self.settle(0)
            self.hang_up()
        return self._process.returncode

    def hang_up(self) -> None:
        """As when an SSH connection drops."""
        os.close(self.fd)
        self.fd = -1


def _set_size(fd: int, size: tuple[int, int]) -> None:
    fcntl.ioctl(fd, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
