"""Hosts of a test's own: network namespaces, which see nothing of the machine's network. They need root."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pytest

_NAMESPACES = {"net": 0x40000000, "mnt": 0x00020000}
_LIBC = ctypes.CDLL(None, use_errno=True)


@contextmanager
def _returning(kind: str) -> Iterator[None]:
    """Brings this thread back to its present namespace of that kind."""
    home, folder = os.open(f"/proc/thread-self/ns/{kind}", os.O_RDONLY), os.getcwd()
    try:
        yield
    finally:
        is_back = os.path.samefile(f"/proc/self/fd/{home}", f"/proc/thread-self/ns/{kind}") or not _LIBC.setns(home, 0)
        os.close(home)
        os.chdir(folder)
        assert is_back, os.strerror(ctypes.get_errno())


def _unshare(kind: str) -> None:
    if _LIBC.unshare(_NAMESPACES[kind]):
        pytest.skip(f"cannot make a {kind} namespace: {os.strerror(ctypes.get_errno())}")


class Host(ExitStack):
    """A host with only loopback. Programs started in `with host.entered()` run on it."""

    def __init__(self) -> None:
        super().__init__()
        with _returning("net"):
            _unshare("net")
            self._namespace = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self.callback(os.close, self._namespace)
        self.ip("link set lo up")

    @contextmanager
    def entered(self) -> Iterator[None]:
        with _returning("net"):
            assert _LIBC.setns(self._namespace, 0) == 0, os.strerror(ctypes.get_errno())
            yield

    def ip(self, arguments: str) -> None:
        with self.entered():
            subprocess.run(["ip", *arguments.split()], check=True)

    def connect(self, other: "Host") -> None:
        """Gives each of the two an `eth0`, with no address yet, that leads to the other."""
        self.ip(f"link add eth0 type veth peer name eth0 netns /proc/{os.getpid()}/fd/{other._namespace}")
        for host in (self, other):
            host.ip("link set eth0 up")

    def add_address(self, network: str, interface: str = "eth0") -> None:
        self.ip(f"address add {network} dev {interface}" + (" nodad" if ":" in network else ""))


@contextmanager
def private_folder(path: str) -> Iterator[None]:
    """Programs started meanwhile see an empty folder of their own at `path`."""
    with _returning("mnt"):
        _unshare("mnt")
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "private", path], check=True)
        yield
