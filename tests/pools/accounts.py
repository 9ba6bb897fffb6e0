"""A small site with groups, history and running jobs, for the tests of accounting.

Its slots and submitters are hand-made ads. Nobody has an idle job, so nothing is matched and usage stays put.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import Ad, Pool, Process, wait_for, wait_until_equal

FILE = "spool/Accountantnew.log"

CONFIG = """
ACCOUNTANT_DATABASE_FILE = $(LOCAL_DIR)/spool/Accountantnew.log
PRIORITY_HALFLIFE = 1e15
GROUP_NAMES = physics, physics.hep, biology
GROUP_QUOTA_physics = 12
GROUP_QUOTA_DYNAMIC_physics.hep = 0.25
GROUP_QUOTA_biology = 5
GROUP_ACCEPT_SURPLUS_physics.hep = true
GROUP_PRIO_FACTOR_biology = 20
"""

ANN, BOB, CAT, DAN = "physics.hep.ann@lab", "physics.bob@lab", "biology.cat@lab", "dan@lab"
CLAIMS = {ANN: (2, 4), BOB: (1,), CAT: (3,), DAN: (1, 1)}
"""The weights of each user's slots."""


def advertise_site(pool: Pool) -> None:
    address = f'"<127.0.0.1:{pool.port}>"'
    held = [(user, weight) for user, weights in CLAIMS.items() for weight in weights]
    slots = [
        f"""
        MyType = "Machine"
        Name = "slot{number}@host"
        MyAddress = {address}
        StartdIpAddr = {address}
        State = "Claimed"
        Activity = "Busy"
        RemoteUser = "{user}"
        SlotWeight = {weight * 1.0}
        ConcurrencyLimits = "licence.big:{weight}"
        Requirements = false
        """
        for number, (user, weight) in enumerate(held, 1)
    ]
    # Demand exceeds usage, or else stock's group limits would be NaN, which we do not publish.
    submitters = [
        f"""
        MyType = "Submitter"
        Name = "{user}"
        MyAddress = {address}
        ScheddIpAddr = {address}
        ScheddName = "submit"
        SubmitterTag = ""
        IdleJobs = 0
        RunningJobs = {len(weights)}
        WeightedIdleJobs = 0
        WeightedRunningJobs = {sum(weights) + 1}
        """
        for user, weights in CLAIMS.items()
    ]
    pool.advertise(*slots)
    pool.advertise(*submitters, command="UPDATE_SUBMITTOR_AD")
    pool.wait_for_slots(len(slots))
    wait_until_equal(lambda: len(pool.ads("-submitters")), len(submitters))


def history(updated_at: int) -> str:
    """A compacted file in which every priority differs, so that the tool's order is fixed."""
    names = [ANN, BOB, CAT, DAN, "gone@lab", "<none>", "physics", "physics.hep", "biology", "dissolved"]
    lines = [
        "107 1 CreationTimestamp 1700000000",
        "101 Accountant. * *",
        f"103 Accountant. LastUpdateTime {updated_at}",
    ]
    for number, name in enumerate(names, 1):
        record: dict[str, object] = {
            "Priority": f"{1.25 * number:f}",
            "PriorityFactor": f"{100.0 * number:f}",
            "AccumulatedUsage": f"{36_000.0 * number:f}",
            "WeightedAccumulatedUsage": f"{72_000.0 * number:f}",
            "BeginUsageTime": 1_700_000_000 + 600 * number,
            "LastUsageTime": 1_700_100_000 if name == "gone@lab" else updated_at - 600 * number,
            **({"Ceiling": 40, "Floor": 2, "Remark": '"kept"'} if name == DAN else {}),
        }
        lines += [f"101 Customer.{name} * *", *(f"103 Customer.{name} {key} {value}" for key, value in record.items())]
    return "\n".join(lines) + "\n"


def records(pool: Pool) -> dict[str, Ad]:
    """What the negotiator itself says, by name; nothing while it does not answer."""
    done = pool.try_run("condor_userprio", "-allusers", "-modular", "-long")
    ads = [long_ad(text) for text in done.stdout.split("\n\n") if text.strip()] if done.returncode == 0 else []
    return {ad["Name"]: ad for ad in ads}


def long_ad(text: str) -> Ad:
    pairs = (line.split(" = ", 1) for line in text.strip().splitlines())
    return {name: _value(value) for name, value in pairs}


def _value(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        return text.strip('"')


@contextmanager
def running(pool: Pool, program: Path) -> Iterator[Process]:
    """A negotiator that has been through one cycle and answers the tool."""
    since = len(pool.log())
    process = pool.spawn(program, "-f", env={"_CONDOR_SEC_USE_FAMILY_SESSION": "false"})
    try:
        pool.wait_for_log("Finished Negotiation Cycle", since=since)
        wait_for("an answer", lambda: records(pool))
        yield process
    finally:
        process.stop()
