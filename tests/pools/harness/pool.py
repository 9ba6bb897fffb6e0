"""One running pool."""

import json
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from textwrap import dedent
from typing import Any

from .cycle import Cycle, finished_cycles
from .processes import Process
from .programs import Release
from .waiting import DEADLINE_SECONDS, wait_for, wait_until_equal

Ad = dict[str, Any]
"""As the tools print it with -json: an expression is the text "/Expr(...)/"."""

ACCOUNT = "htclab"
"""Runs the pool when the tests run as root, since HTCondor refuses root's jobs."""

_JOB = "executable = /bin/sleep\narguments = 900\ntransfer_executable = false\n"
# Like stock's, that cycle starts from the collector alone, and not from the matches of the negotiator before it.
_ONE_CYCLE = "NEGOTIATOR_INTERVAL = 86400\nNEGOTIATOR_CYCLE_DELAY = 86400\nNEGOTIATOR_PENDING_MATCH_TIMEOUT = 0\n"
_NEGOTIATOR_STARTED = re.compile(r'Started DaemonCore process "(.*)", pid and pgroup = (\d+)')
_NEGOTIATOR_ENDED = re.compile(r"The NEGOTIATOR \(pid (\d+)\).*")
_TAIL_LINES = 20


class Pool:
    """Made by `Pools`. Tools and daemons run in `folder`, and the logs are in `folder`/log."""

    def __init__(self, folder: Path, release: Release, port: int, program: Path) -> None:
        self.folder = folder
        self.release = release
        self.port = port
        self.program = program
        """The negotiator, in a place that the pool's account can reach."""
        self.environment: dict[str, str] = {}
        """More variables for every daemon and tool."""
        self.master: Process | None = None
        self._processes: list[Process] = []
        self._serial = count(1)

    def start(self, *, negotiator: bool = True, as_root: bool = False) -> None:
        """Starts condor_master, and waits for the collector and for the schedd if there is one."""
        # The master leaves a daemon that has a controller off, and it stays so when the controller is gone.
        self.configure("" if negotiator else "MASTER_NEGOTIATOR_CONTROLLER = MASTER", "15-held")
        self.master = self.spawn("condor_master", "-f", as_root=as_root)
        self.wait_for_log("all daemons were started", "MasterLog")
        if not negotiator:
            self.configure("", "15-held")
            os.kill(self.master.pid, signal.SIGHUP)
            self.wait_for_log("Sent SIGHUP to COLLECTOR", "MasterLog")
        wait_for("the collector", lambda: self.try_run("condor_status", "-collector").returncode == 0)
        if "SCHEDD" in self.run("condor_config_val", "DAEMON_LIST").replace(",", " ").split():
            wait_for("the schedd", lambda: self.ads("-schedd"))

    def kill(self) -> None:
        for process in self._processes:
            process.kill()

    # Files

    def write(self, name: str, content: str | bytes, mode: int = 0o644) -> Path:
        """Writes a file of the pool's account at once, so that no daemon reads half. Text is dedented."""
        path, draft = self.folder / name, self.folder / "draft"
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(dedent(content).lstrip("\n").encode() if isinstance(content, str) else content)
        draft.chmod(mode)
        if os.geteuid() == 0:
            shutil.chown(draft, ACCOUNT, ACCOUNT)
        return draft.replace(path)

    def configure(self, config: str, name: str = "50-more") -> None:
        """Writes or replaces a file in config.d. Running daemons see it after condor_reconfig."""
        self.write(f"config.d/{name}", dedent(config) + "\n")

    def log(self, name: str = "NegotiatorLog") -> str:
        try:
            return (self.folder / "log" / name).read_text(errors="replace")
        except FileNotFoundError:  # not written yet, or just rotated
            return ""

    def wait_for_log(self, pattern: str, name: str = "NegotiatorLog", since: int = 0) -> re.Match[str]:
        """`since` is an earlier length of the log."""
        return wait_for(f"/{pattern}/ in {name}", lambda: re.search(pattern, self.log(name)[since:], re.M))

    def log_tails(self) -> str:
        names = sorted(path.name for path in (self.folder / "log").glob("[A-Za-z]*") if _is_log(path))
        tails = {name: self.log(name).splitlines()[-_TAIL_LINES * (1 + 2 * name.startswith("Neg")) :] for name in names}
        shown = (name for name in names if tails[name] and not name.startswith(("Starter", "Proc", "Xfer", "Kernel")))
        return "\n".join(f"==> {name} <==\n" + "\n".join(line[:240] for line in tails[name]) for name in shown)

    # Programs

    def try_run(
        self, *command: str | Path, stdin: str = "", env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs a tool as the pool's account, whatever its exit status."""
        return subprocess.run(
            [*_as_account(), *command],
            input=stdin,
            env=self._environment(env),
            cwd=self.folder,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=DEADLINE_SECONDS,
        )

    def run(self, *command: str | Path, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
        """Runs a tool that must succeed, and returns its standard output."""
        done = self.try_run(*command, stdin=stdin, env=env)
        assert done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stdout

    def spawn(self, *command: str | Path, env: Mapping[str, str] | None = None, as_root: bool = False) -> Process:
        """Starts a program that ends with the pool, or with the tests if they are killed."""
        output = self.folder / "log" / f"{Path(command[0]).name}.{next(self._serial)}.out"
        with output.open("wb") as sink:
            popen = subprocess.Popen(
                [*(["setpriv"] if as_root else _as_account()), "--pdeathsig=QUIT", *command],
                env=self._environment(env),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                start_new_session=True,
            )
        self._processes.append(Process(popen, output))
        return self._processes[-1]

    def _environment(self, more: Mapping[str, str] | None) -> dict[str, str]:
        return {
            "PATH": f"{self.release.root}/bin:{self.release.root}/sbin:/usr/bin:/bin",
            "HOME": str(self.folder),
            "CONDOR_CONFIG": str(self.folder / "condor_config"),
            **self.environment,
            **(more or {}),
        }

    # Ads and jobs

    def ads(self, *options: str) -> list[Ad]:
        """condor_status with these options, in order of Name: slots, or -negotiator, -submitters and so on."""
        ads: list[Ad] = json.loads(self.run("condor_status", "-json", *options).strip() or "[]")
        return sorted(ads, key=lambda ad: str(ad.get("Name")))

    def slots(self, constraint: str = "true") -> list[Ad]:
        return self.ads("-constraint", constraint)

    def wait_for_slots(self, number: int, constraint: str = "true") -> None:
        wait_until_equal(lambda: len(self.slots(constraint)), number)

    def usage(self, name: str) -> float | None:
        """The weight that a submitter or group is charged with, in its accounting ad."""
        ads = self.ads("-any", "-constraint", 'MyType == "Accounting"')
        return next((ad["WeightedResourcesUsed"] for ad in ads if ad["Name"] == name), None)

    def advertise(self, *ads: str, command: str = "UPDATE_STARTD_AD") -> None:
        """Sends ads, given in the long form. The collector may not hold them yet on return."""
        text = "\n\n".join(dedent(ad).strip() for ad in ads) + "\n"
        self.run("condor_advertise", "-multiple", command, self.write("advertised.ads", text))

    def jobs(self, constraint: str = "true", *options: str) -> list[Ad]:
        text = self.run("condor_q", "-allusers", "-json", "-constraint", constraint, *options)
        jobs: list[Ad] = json.loads(text.strip() or "[]")
        return sorted(jobs, key=lambda job: (job["ClusterId"], job["ProcId"]))

    def submit(self, description: str = "", count: int = 1, user: str | None = None, *options: str) -> int:
        """Queues jobs that sleep, unless the description says otherwise. Returns the cluster."""
        owner = f"accounting_group_user = {user}\n" if user else ""
        text = f"{_JOB}{owner}{dedent(description)}\nqueue {count}\n"
        return int(self.run("condor_submit", "-terse", *options, "-", stdin=text).partition(".")[0])

    def wait_for_idle(self, number: int) -> None:
        """Until the collector's submitter ads, which are what a negotiator sees, count that many idle jobs."""
        wait_until_equal(lambda: sum(ad["IdleJobs"] for ad in self.ads("-submitters")), number)

    def wait_for_running(self, number: int, constraint: str = "true") -> None:
        wait_until_equal(lambda: len(self.jobs(f"JobStatus == 2 && ({constraint})")), number)

    def remove_jobs(self) -> None:
        """Empties the queue, and waits until the collector shows no idle job and no claimed slot."""
        self.try_run("condor_rm", "-all")
        wait_until_equal(lambda: len(self.jobs()), 0)
        self.wait_for_idle(0)
        self.wait_for_slots(0, 'DynamicSlot =?= true || State != "Unclaimed" || (NumDynamicSlots ?: 0) > 0')

    # The negotiator

    def negotiator_pid(self) -> int | None:
        """Of the one that condor_master runs now."""
        log = self.log("MasterLog")
        started = [pid for path, pid in _NEGOTIATOR_STARTED.findall(log) if path.endswith("negotiator")]
        return int(started[-1]) if started and started[-1] not in _NEGOTIATOR_ENDED.findall(log) else None

    def start_negotiator(self) -> None:
        """Has condor_master start it."""
        since = len(self.log("MasterLog"))
        self.run("condor_on", "-daemon", "NEGOTIATOR")
        self.wait_for_log(r'Started DaemonCore process ".*negotiator"', "MasterLog", since)

    def stop_negotiator(self) -> None:
        """Has condor_master stop it, if it runs."""
        if self.negotiator_pid():
            self.run("condor_off", "-daemon", "NEGOTIATOR")
            wait_until_equal(self.negotiator_pid, None)

    def spawn_negotiator(self, *arguments: str, env: Mapping[str, str] | None = None) -> Process:
        """Starts it by hand, as `-f` and these arguments."""
        alone = {"_CONDOR_SEC_USE_FAMILY_SESSION": "false", **(env or {})}
        return self.spawn(self.program, "-f", *arguments, env=alone)

    def cycles(self) -> list[Cycle]:
        """All that NegotiatorLog shows as finished."""
        return finished_cycles(self.log())

    def next_cycle(self) -> Cycle:
        """Waits for a running negotiator to go through a cycle that starts after this call."""
        since = len(self.log())
        return wait_for("a cycle", lambda: finished_cycles(self.log()[since:]))[0]

    def one_cycle(self, config: str = "") -> Cycle:
        """Has condor_master start a new negotiator with this configuration, for exactly one cycle.

        It then stays, serving commands. Call `wait_for_slots` and `wait_for_idle` first.
        """
        self.stop_negotiator()
        self.configure(_ONE_CYCLE + dedent(config), "90-one-cycle")
        since = len(self.log())
        self.start_negotiator()

        def look() -> list[Cycle]:
            assert self.negotiator_pid(), "the negotiator exited"
            return finished_cycles(self.log()[since:])

        return wait_for("a cycle", look)[0]


def _as_account() -> list[str]:
    switch = [f"--reuid={ACCOUNT}", f"--regid={ACCOUNT}", "--clear-groups"]
    return ["setpriv", *(switch if os.geteuid() == 0 else ["--nnp"])]


def _is_log(path: Path) -> bool:
    """A daemon that crashes leaves a core file of gigabytes there."""
    return path.is_file() and not path.name.startswith("core") and "history.db" not in path.name
