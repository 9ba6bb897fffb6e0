"""Measures how soon jobs start on real pools of both releases, with every timer at its default.

    python tests/pools/latency.py stock target/release/negotiator

Each trial has its own pool, and all run side by side, since they mostly wait. Each value is written to
standard error as it is measured, and a table of medians to standard output at the end.
"""

import argparse
import re
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from harness import CURRENT, OLDER, Pool, Pools
from latency_trials import TRIALS, Trial

RELEASES = {release.series: release for release in (CURRENT, OLDER)}
TIMER = re.compile(r"^\S*(?:INTERVAL|DELAY|TIMESLICE|TIMEOUT|OFFSET|PROMPT)\S* =.*", re.M | re.I)


@dataclass
class Measurement:
    """One trial of one negotiator on one release."""

    trial: Trial
    column: str
    pool: Pool
    values: dict[str, list[float]] = field(default_factory=dict)

    def start_pool(self) -> None:
        # -summary lists the knobs whose values are not the built-in ones.
        changed = TIMER.findall(self.pool.run("condor_config_val", "-summary"))
        assert not changed, f"these timers are not at their defaults: {changed}"
        self.pool.start()
        self.pool.wait_for_slots(1)

    def take(self, repeat: int) -> None:
        for figure, value in self.trial.measure(self.pool, repeat):
            row = f"{self.trial.title}: {figure}"
            self.values.setdefault(row, []).append(value)
            sys.stderr.write(f"{self.column} | {row} | {value:.2f}\n")
        self.pool.kill()


def reachable_copy(program: str, stack: ExitStack) -> Path:
    """The pools' account may be unable to read the build folder."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    folder.chmod(0o755)
    return Path(shutil.copy(program, folder / "negotiator"))


def print_table(measurements: list[Measurement]) -> None:
    columns = list(dict.fromkeys(each.column for each in measurements))
    rows: dict[str, dict[str, str]] = {}
    for each in measurements:
        for row, values in each.values.items():
            cell = f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})"
            rows.setdefault(row, {})[each.column] = cell
    print("| Median (range) |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for row, cells in rows.items():
        print(f"| {row} |", " | ".join(cells.get(column, "") for column in columns), "|")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", nargs="+", metavar="PROGRAM", help='a negotiator, or the word "stock"')
    parser.add_argument("--repeat", type=int, default=5, help="runs of each trial (default: 5)")
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--releases", nargs="+", choices=RELEASES, default=list(RELEASES))
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    measurements = []
    with ExitStack() as stack:
        # A daemon ends with the thread that started it, so the threads must outlive the pools.
        count = len(arguments.programs) * len(arguments.trials) * len(arguments.releases)
        threads = stack.enter_context(ThreadPoolExecutor(count))
        for program in arguments.programs:
            pools = stack.enter_context(Pools(None if program == "stock" else reachable_copy(program, stack)))
            for name, series in product(arguments.trials, arguments.releases):
                pool = pools.create(TRIALS[name].config, release=RELEASES[series], default_timers=True)
                measurements.append(Measurement(TRIALS[name], f"{Path(program).name}, {series}", pool))
        list(threads.map(Measurement.start_pool, measurements))
        outcomes = [threads.submit(each.take, arguments.repeat) for each in measurements]
        failures = [(each, error) for each, outcome in zip(measurements, outcomes) if (error := outcome.exception())]
    print_table([each for each, outcome in zip(measurements, outcomes) if not outcome.exception()])
    if failures:
        sys.exit("\n".join(f"{each.column} | {each.trial.title} | failed: {error}" for each, error in failures))


if __name__ == "__main__":
    main()
