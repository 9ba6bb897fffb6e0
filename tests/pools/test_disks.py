"""A disk that is full or read-only stops no matching and loses no accounting; and stock opens what a crash leaves."""

import errno
import re
import shutil
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from accounts import ANN, CONFIG, DAN, FILE, advertise_site, history, records
from harness import Pool, Pools, Process, wait_for, wait_until_equal
from harness.hosts import private_folder
from layouts import static_slots

SMALL_DISK = """
ACCOUNTANT_DATABASE_FILE = $(LOCAL_DIR)/disk/Accountantnew.log
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_QUIET_INTERVAL = 3600
"""


def mount(disk: Path, options: str) -> None:
    subprocess.run(["mount", "-o", f"remount,{options}", disk], check=True)


def fill(disk: Path) -> Path:
    """Takes every free block, and gives the file that has them."""
    with (disk / "filler").open("wb", buffering=0) as filler, pytest.raises(OSError) as full:
        while True:
            filler.write(bytes(4096))
    assert full.value.errno == errno.ENOSPC
    return disk / "filler"


@contextmanager
def running(pool: Pool, program: Path | None = None, **knobs: object) -> Iterator[Process]:
    """A negotiator that answers the tool. It is killed afterwards, so that it saves nothing more."""
    env = {f"_CONDOR_{knob}": str(value) for knob, value in {"SEC_USE_FAMILY_SESSION": "false", **knobs}.items()}
    process = pool.spawn(program or pool.program, "-f", env=env)
    try:
        wait_for("an answer", lambda: process.popen.poll() is not None or records(pool))
        assert process.popen.poll() is None, f"it exited with status {process.popen.returncode}"
        yield process
    finally:
        process.kill()


def set_floor(pool: Pool, name: str, floor: int) -> None:
    pool.run("condor_userprio", "-setfloor", name, str(floor))
    wait_until_equal(lambda: records(pool).get(name, {}).get("Floor"), floor)


def floor_in_stock(pool: Pool, name: str, content: bytes) -> float | None:
    """What condor_negotiator makes of a file."""
    copy = pool.write("spool/Copy.log", content, 0o600)
    with running(pool, pool.release.stock, ACCOUNTANT_DATABASE_FILE=copy):
        return records(pool)[name].get("Floor")


class TestSmallDisk:
    @pytest.fixture(scope="class")
    @classmethod
    def pool(cls, class_pools: Pools) -> Pool:
        pool = class_pools.start(static_slots(1) + SMALL_DISK, negotiator=False)
        (pool.folder / "disk").mkdir()
        return pool

    @pytest.fixture
    def disk(self, pool: Pool) -> Iterator[Path]:
        disk = pool.folder / "disk"
        with private_folder(str(disk)):
            mount(disk, "size=256k")
            shutil.chown(disk, (pool.folder / "spool").owner())
            yield disk

    @staticmethod
    def run_a_job(pool: Pool) -> None:
        cluster = pool.submit("arguments = 0\nrequest_memory = 1")
        wait_until_equal(lambda: pool.jobs(f"ClusterId == {cluster}"), [])

    def test_a_full_spool(self, pool: Pool, disk: Path) -> None:
        file, since = disk / "Accountantnew.log", len(pool.log())
        with running(pool):
            set_floor(pool, "ann@lab", 3)
            wait_for("the commit", lambda: re.search(r"ann@lab Floor 3\n(?s:.*)106 \n", file.read_text()))
            filler = fill(disk)
            # No block has room for this record, so the write stops in the middle of it.
            pool.run("condor_userprio", "-setfloor", "x" * 5000 + "@lab", "1")
            pool.wait_for_log("Cannot write the accountant's file .*No space left", since=since)
            self.run_a_job(pool)
        torn = file.read_bytes()
        assert not torn.endswith(b"\n")
        assert floor_in_stock(pool, "ann@lab", torn) == 3

        with running(pool):
            assert records(pool)["ann@lab"]["Floor"] == 3
            set_floor(pool, "ann@lab", 4)
            assert file.read_bytes() == torn
            filler.unlink()
            wait_for("the write to be made good", lambda: "ann@lab Floor 4\n" in file.read_text())

    def test_a_read_only_spool(self, pool: Pool, disk: Path) -> None:
        file = Path(shutil.move(pool.write("draft.log", history(int(time.time()))), disk / "Accountantnew.log"))
        mount(disk, "ro")
        with running(pool):
            assert records(pool)[DAN]["Floor"] == 2
            set_floor(pool, DAN, 5)
            self.run_a_job(pool)
            assert re.search("Cannot write the accountant's file .*Read-only file system", pool.log())
            mount(disk, "rw")
            wait_for("the write to be made good", lambda: f"{DAN} Floor 5\n" in file.read_text())

    def test_a_full_or_locked_history(self, pool: Pool, disk: Path) -> None:
        mount(disk, "size=2m")
        file, since = disk / "history.db", len(pool.log())

        def runs(cluster: int) -> bool:
            """Asking has the daemon write, and the file must then have the job."""
            pool.try_run(pool.program, "why", "--at", "now")
            done = pool.try_run(pool.program, "why", f"{cluster}.0", "--history", file)
            return "was running on" in done.stdout

        def start_a_job() -> int:
            pool.remove_jobs()
            cluster = pool.submit("request_memory = 1")
            pool.wait_for_running(1)
            return cluster

        with running(pool, NEGOTIATOR_HISTORY_FILE=file, ACCOUNTANT_DATABASE_FILE=pool.folder / FILE):
            wait_for("the history", lambda: pool.try_run(pool.program, "why", "--at", "now").returncode == 0)
            with closing(sqlite3.connect(file, isolation_level=None)) as other:
                other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                filler = fill(disk)
                first = start_a_job()
                pool.wait_for_log("Cannot write the history .*disk is full", since=since)
                filler.unlink()
                wait_for("the write to be made good", lambda: runs(first))

                other.execute("BEGIN IMMEDIATE")
                second = start_a_job()
                pool.wait_for_log("Cannot write the history .*locked", since=since)
                other.execute("ROLLBACK")
                wait_for("the write to be made good", lambda: runs(second))
                assert other.execute("SELECT count(*) FROM coverage").fetchall() == [(1,)]
                assert other.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        pool.remove_jobs()

    def test_a_full_log_disk(self, pool: Pool, disk: Path) -> None:
        log, filler = disk / "NegotiatorLog", fill(disk)
        knobs = {"ACCOUNTANT_DATABASE_FILE": pool.folder / FILE, "NEGOTIATOR_QUIET_INTERVAL": 0}
        with running(pool, NEGOTIATOR_LOG=log, NEGOTIATOR_MATCH_LOG=disk / "MatchLog", **knobs):
            self.run_a_job(pool)
            assert log.read_text() == ""
            filler.unlink()
            wait_for("the log", lambda: re.search(r"\d+ lines could not be written.*No space left", log.read_text()))


@pytest.mark.parametrize("every_byte", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_stock_opens_a_file_whose_last_write_was_cut_short(pools: Pools, every_byte: bool) -> None:
    one_cycle = "NEGOTIATOR_INTERVAL = 86400\nNEGOTIATOR_CYCLE_DELAY = 86400\n"
    pool = pools.start(CONFIG + one_cycle, daemons=(), negotiator=False)
    advertise_site(pool)
    file = pool.write(FILE, history(int(time.time())), 0o600)
    with running(pool):
        pool.wait_for_log("Finished Negotiation Cycle")
        for floor in (11, 22):
            set_floor(pool, ANN, floor)
            wait_for("the commit", lambda floor=floor: re.search(f"Floor {floor}\n(?s:.*)106 \n", file.read_text()))
    whole = file.read_bytes()
    start, value = whole.rindex(b"105 \n"), whole.rindex(b"Floor 22") + len("Floor 2")
    assert whole.index(b"Floor 11") < start < value
    for length in range(start, len(whole)) if every_byte else (start + 2, value, len(whole) - 3):
        # The last bytes of a commit's line add nothing to it.
        allowed = (11, 22) if length >= len(whole) - 2 else (11,)
        assert floor_in_stock(pool, ANN, whole[:length]) in allowed, whole[start:length]
    assert floor_in_stock(pool, ANN, whole) == 22
    print(f"\nstock opened the file at each cut; the last write has {len(whole) - start} bytes")
