"""`negotiator shadow` beside stock."""

import json
import os
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from harness import CURRENT, OLDER, Cycle, Pool, Pools, Process, Release, stock_is_under_test, wait_for
from layouts import static_slots

pytestmark = pytest.mark.skipif(stock_is_under_test(), reason="stock has no shadow")

CONFIG = (
    static_slots(6)
    + """
    NEGOTIATOR_PRE_JOB_RANK = SlotID
    MAX_NEGOTIATOR_MATCH_LOG = 500
    SEC_DEFAULT_AUTHENTICATION_METHODS = FS, CLAIMTOBE
    """
)
READER = {
    "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "CLAIMTOBE",
    "_CONDOR_SEC_CLAIMTOBE_USER": "reader",
    "_CONDOR_UID_DOMAIN": "elsewhere",
}
"""An identity that has READ and nothing else, so that the daemons would log any other request as denied."""


@dataclass
class Scene:
    pool: Pool
    cycle: Cycle
    shadows: dict[str, Process]
    spool: dict[str, bytes]
    """The accountant's files after stock's cycle, and before any shadow had heard of it."""


def accountants_files(pool: Pool) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in pool.folder.glob("spool/*Accountant*")}


def reports(shadow: Process) -> list[Any]:
    whole_lines = shadow.output().split("\n")[:-1]
    return [json.loads(line) for line in whole_lines if line.startswith("{")]


@pytest.mark.parametrize(
    "series", [CURRENT, pytest.param(OLDER, marks=pytest.mark.slow)], ids=lambda release: release.series, scope="class"
)
class TestOneCycleOfStock:
    @pytest.fixture(scope="class")
    @classmethod
    def scene(cls, class_pools: Pools, program: Path, series: Release) -> Scene:
        pool = class_pools.start(CONFIG, release=series, stock=True, negotiator=False)
        pool.one_cycle()
        wait_for("the negotiator's ad", lambda: pool.ads("-negotiator"))
        pool.run("condor_userprio", "-setfactor", "bob@localdomain", "500")
        pool.submit("request_memory = 1", 2, "ann")
        pool.submit("request_memory = 1", 2, "bob")
        pool.wait_for_slots(6)
        pool.wait_for_idle(4)
        # With one look, none is under way when a shadow is frozen.
        endless = ["--refresh", "900"]
        once = [*endless, "--json", "--cycles", "1"]
        shadows = {
            "same": pool.spawn(program, "shadow", *once, env=READER),
            "changed": pool.spawn(
                program, "shadow", *once, env={"_CONDOR_NEGOTIATOR_PRE_JOB_RANK": "-SlotID", **READER}
            ),
            "endless": pool.spawn(program, "shadow", *endless, env=READER),
        }
        wait_for("the first looks", lambda: all("waiting for a cycle" in each.output() for each in shadows.values()))
        for shadow in shadows.values():
            os.kill(shadow.pid, signal.SIGSTOP)
        cycle = pool.one_cycle()
        pool.wait_for_slots(4, 'State == "Claimed"')
        wait_for("the negotiator's ad", lambda: pool.ads("-negotiator"))
        scene = Scene(pool, cycle, shadows, accountants_files(pool))
        for shadow in shadows.values():
            os.kill(shadow.pid, signal.SIGCONT)
        return scene

    def test_there_is_no_disagreement(self, scene: Scene) -> None:
        assert scene.shadows["same"].wait() == 0
        cycle, summary = reports(scene.shadows["same"])
        assert (cycle["type"], cycle["agreed"], cycle["differences"]) == ("cycle", 4, [])
        ours = [(made["job"], made["submitter"], made["slot"]) for made in cycle["matches"]]
        assert ours == [(made.job, made.submitter, made.slot) for made in scene.cycle.matches]
        assert ours[0][1] == "bob@localdomain"
        assert cycle["our_seconds"] > 0 and cycle["stock_seconds"] is not None
        assert (summary["type"], summary["cycles"], summary["agreed"], summary["disagreements"]) == ("summary", 1, 4, 0)
        assert "Matched" in scene.pool.log("MatchLog.old"), "the log did not rotate"

    def test_a_changed_rank_is_noticed(self, scene: Scene) -> None:
        assert scene.shadows["changed"].wait() == 3
        cycle, summary = reports(scene.shadows["changed"])
        assert (summary["disagreements"], summary["agreed"]) == (2, 2)
        assert cycle["differences"][0]["reason"].startswith("NEGOTIATOR_PRE_JOB_RANK is -6 for stock's slot and -1 for")

    def test_a_signal_ends_it_with_a_summary(self, scene: Scene) -> None:
        shadow = scene.shadows["endless"]
        wait_for("the cycle's line", lambda: "stock made 4 matches" in shadow.output())
        assert shadow.stop(signal.SIGINT) == 0
        assert "Compared 1 cycle. Stock made 4 matches and we made 4; 4 the same.\n0 disagreements" in shadow.output()

    def test_it_changed_nothing(self, scene: Scene) -> None:
        pool = scene.pool
        scene.shadows["same"].wait()
        assert accountants_files(pool) == scene.spool != {}
        assert ["NegotiatorVersion" in ad for ad in pool.ads("-negotiator")] == [False]
        logs = ["CollectorLog", "SchedLog", "StartLog", "NegotiatorLog"]
        assert [name for name in logs if "DENIED to reader" in pool.log(name)] == []
        # That check would have seen a NEGOTIATE or an ad.
        pool.try_run("condor_advertise", "-tcp", "UPDATE_NEGOTIATOR_AD", pool.write("ad", 'Name = "x"\n'), env=READER)
        pool.wait_for_log("DENIED to reader", "CollectorLog")


QUOTAS = {"a": 0.5, "b": 0.25, "c": 0.25}
WRONG_QUOTAS = {"a": 0.05, "b": 0.9, "c": 0.05}


def quota_knobs(quotas: dict[str, float], prefix: str = "") -> dict[str, str]:
    return {f"{prefix}GROUP_QUOTA_DYNAMIC_{group}": str(quota) for group, quota in quotas.items()}


def test_shares_are_verified_while_short_jobs_come_and_go(pools: Pools, program: Path, release: Release) -> None:
    # The pause leaves a loaded machine time for a look between two cycles.
    knobs = {"GROUP_NAMES": " ".join(QUOTAS), **quota_knobs(QUOTAS), "NEGOTIATOR_CYCLE_DELAY": "3"}
    config = static_slots(8) + "".join(f"{knob} = {value}\n" for knob, value in knobs.items())
    pool = pools.start(config, release=release, stock=True, negotiator=False)
    seconds = "seconds = 5 + $(Process) * 4 % 21\narguments = $INT(seconds)\nrequest_memory = 1\n"
    for group, user in (("a", "ann"), ("a", "amy"), ("b", "bob"), ("c", "cy")):
        pool.submit(f"{seconds}accounting_group = {group}", 60, user)
    pool.wait_for_slots(8)
    pool.wait_for_idle(240)
    pool.start_negotiator()
    wait_for("the negotiator's ad", lambda: pool.ads("-negotiator"))
    right, wrong, forgetful = (
        pool.spawn(program, "shadow", "--json", env=changes)
        for changes in ({}, quota_knobs(WRONG_QUOTAS, "_CONDOR_"), {"_CONDOR_PRIORITY_HALFLIFE": "600"})
    )

    def figures(shadow: Process, verdict: str, kind: str) -> list[Any]:
        found = (figure for report in reports(shadow) for figure in report.get("figures", []))
        return [figure for figure in found if (figure["class"], figure["kind"]) == (verdict, kind)]

    def has_seen_enough() -> bool:
        busy = [report for report in reports(right) if report.get("stock_matches")]
        kinds = ("pool_weight", "group_quota", "group_limit", "group_order", "user_share", "user_priority")
        return len(busy) >= 5 and all(figures(right, "verified", kind) for kind in kinds)

    wait_for("five cycles that refill slots", has_seen_enough)
    quotas = wait_for("the wrong quotas", lambda: figures(wrong, "disagreement", "group_quota"))
    wait_for("the wrong half-life", lambda: figures(forgetful, "disagreement", "user_priority"))
    assert [shadow.stop() for shadow in (right, wrong, forgetful)] == [0, 3, 3], right.output()
    assert [(each["name"], each["stock"], each["ours"]) for each in quotas[:3]] == [
        ("a", 4, 0.4),
        ("b", 2, 7.2),
        ("c", 2, 0.4),
    ]
    *cycles, summary = reports(right)
    assert summary["figures"]["group_quota"] == {"verified": 4 * summary["cycles"], "unverified": 0, "disagreements": 0}
    unverified = [each for cycle in cycles for each in cycle.get("figures", []) if each["class"] == "unverified"]
    assert summary["unverified"] == len(unverified) > 0 and all(each["reason"] for each in unverified)
