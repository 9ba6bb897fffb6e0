"""Makes pools, and removes them again."""

import os
import pwd
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import ClassVar

from .pool import ACCOUNT, Pool
from .processes import reserved_port
from .programs import CURRENT, LAB, Release

_QUICK = """
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 1
UPDATE_INTERVAL = 2
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_DEBUG = D_FULLDEBUG D_MATCH
NEGOTIATOR_MATCHLIST_CACHING = false
"""


class Pools(ExitStack):
    """Leaving it ends every pool that it made. Their folders stay if $KEEP_POOLS is set."""

    live: ClassVar[list[Pool]] = []
    """Of all instances, for the report of a test that fails."""

    def __init__(self, program: Path | None) -> None:
        """`program` is the negotiator under test; None puts stock in its place."""
        super().__init__()
        self._program = program

    def start(
        self,
        config: str = "",
        *,
        release: Release = CURRENT,
        daemons: Sequence[str] = ("SCHEDD", "STARTD"),
        negotiator: bool = True,
        stock: bool = False,
        default_timers: bool = False,
    ) -> Pool:
        """A pool of a master, a collector and `daemons`, with authentication and encryption required.

        The daemons report and negotiate every two seconds, unless `default_timers` is set. With
        `negotiator=False` the negotiator is left off, for `one_cycle`, `start_negotiator` or
        `spawn_negotiator`. With `stock` it is condor_negotiator.
        """
        pool = self.create(config, release=release, daemons=daemons, stock=stock, default_timers=default_timers)
        pool.start(negotiator=negotiator)
        return pool

    def create(
        self,
        config: str = "",
        *,
        release: Release = CURRENT,
        daemons: Sequence[str] = ("SCHEDD", "STARTD"),
        stock: bool = False,
        default_timers: bool = False,
    ) -> Pool:
        """Only the files of such a pool, so that a test can add more before `Pool.start`."""
        folder = Path(tempfile.mkdtemp(prefix="pool-"))
        folder.chmod(0o755)
        if not os.environ.get("KEEP_POOLS"):
            self.callback(shutil.rmtree, folder, ignore_errors=True)
        port = self.port()
        subprocess.run([LAB / "pool", "init", folder, "-s", release.suite, "-p", str(port)], check=True)
        pool = Pool(folder, release, port, release.stock if stock or not self._program else self._program)
        self.live.append(pool)
        self.callback(self.live.remove, pool)
        self.callback(pool.kill)
        owner = pwd.getpwnam(ACCOUNT) if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        settings = [
            f"DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR {' '.join(daemons)}",
            f"NEGOTIATOR = {pool.program}",
            f"CONDOR_IDS = {owner.pw_uid}.{owner.pw_gid}",
            "MAX_DEFAULT_LOG = 0",
        ]
        pool.configure("\n".join([*settings, "" if default_timers else _QUICK]), "10-harness")
        pool.configure(config, "20-test")
        return pool

    def port(self) -> int:
        """A free TCP port that no other test takes."""
        return self.enter_context(reserved_port())
