"""Jobs that note their own start and end, so that no daemon's account of them has to be trusted."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness import Pool

_SCRIPT = """
#!/bin/bash
echo "start $1 $EPOCHREALTIME" >> "$3"
/bin/sleep "$2"
echo "end $1 $EPOCHREALTIME" >> "$3"
"""


@dataclass
class Run:
    """One job's time on a slot, in seconds since the epoch. `end` is None unless the job has slept its time."""

    start: float
    end: float | None = None


class TimedJobs:
    """A set of jobs that share one file of notes."""

    def __init__(self, pool: Pool, name: str) -> None:
        self._pool = pool
        self._script = pool.write(f"{name}.sh", _SCRIPT, 0o755)
        self._notes = pool.write(f"{name}.times", "")
        self._submissions = 0

    def submit(self, seconds: float | str, count: int = 1, description: str = "", *options: str) -> str:
        """`seconds` may use macros such as $(Process). Returns the name of the first job."""
        self._submissions += 1
        job = f"""
        executable = {self._script}
        arguments = {self._submissions}.$(Process) {seconds} {self._notes}
        request_memory = 1
        request_disk = 1
        """
        self._pool.submit(job + description, count, None, *options)
        return f"{self._submissions}.0"

    def runs(self) -> dict[str, Run]:
        """By the job's name, in order of start."""
        runs: dict[str, Run] = {}
        whole_lines = self._notes.read_text().rpartition("\n")[0]
        for event, name, moment in map(str.split, whole_lines.splitlines()):
            if event == "start":
                assert name not in runs, f"job {name} of {self._notes} started twice"
                runs[name] = Run(float(moment))
            else:
                runs[name].end = float(moment)
        return dict(sorted(runs.items(), key=lambda item: item[1].start))

    def finished(self) -> int:
        return sum(run.end is not None for run in self.runs().values())


def most_at_once(runs: Iterable[Run]) -> int:
    runs = list(runs)
    starts = (run.start for run in runs)
    return max((sum(_was_running(run, moment) for run in runs) for moment in starts), default=0)


def _was_running(run: Run, moment: float) -> bool:
    return run.start <= moment and (run.end is None or moment < run.end)


def busy_seconds(runs: Iterable[Run], since: float, until: float) -> float:
    """The time that these jobs ran between two moments, added up."""
    return sum(max(0.0, min(run.end or until, until) - max(run.start, since)) for run in runs)
