"""Processes that end with the test, and ports that no other test takes."""

import os
import random
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .waiting import DEADLINE_SECONDS

_PORTS = range(20_000, 32_000)  # below those that the kernel hands out by itself


@dataclass(frozen=True)
class Process:
    """A program that runs in the background."""

    popen: subprocess.Popen[bytes]
    output_file: Path

    @property
    def pid(self) -> int:
        return self.popen.pid

    def output(self) -> str:
        """Standard output and standard error so far."""
        return self.output_file.read_text(errors="replace")

    def wait(self) -> int:
        return self.popen.wait(DEADLINE_SECONDS)

    def stop(self, number: signal.Signals = signal.SIGTERM) -> int:
        """Returns the exit status."""
        self.popen.send_signal(number)
        return self.wait()

    def kill(self) -> None:
        """Ends it and all its descendants, which are frozen first so that none starts another."""
        if self.popen.poll() is not None:
            return
        family: set[int] = set()
        newcomers = {self.pid}
        while newcomers:
            _signal_all(newcomers, signal.SIGSTOP)
            family |= newcomers
            newcomers = {pid for pid, parent in _parents() if parent in family} - family
        _signal_all(family, signal.SIGKILL)
        self.wait()


def _signal_all(pids: set[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _parents() -> Iterator[tuple[int, int]]:
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            yield int(folder.name), int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1])


@contextmanager
def reserved_port() -> Iterator[int]:
    """A free TCP port on loopback. An abstract socket named after it keeps other tests away."""
    for port in random.sample(_PORTS, 100):
        with ExitStack() as stack:
            try:
                stack.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0negotiator-tests-port-{port}")
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            yield port
            return
    raise AssertionError("found no free port")
