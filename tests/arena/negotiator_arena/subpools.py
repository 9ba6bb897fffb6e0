"""`arena subpools`: does one program with subpools match as one stock negotiator for each subpool does?"""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from . import families
from .classad import Ad
from .lab import Program, Release
from .outcome import Match
from .reference import decisions_of, stock_decisions
from .scenario import Account, Cycle, Request, Scenario

SUBPOOLS = ("north", "south", "west")

FAMILIES = [name for name in families.FAMILIES if name not in ("limits", "mixed", "offline")]
"""Concurrency limits hold across subpools, and a job that is matched with an offline slot is not offered again."""


def compare_subpools(program: Program, release: Release, names: Sequence[str], seeds: range, keep: Path | None) -> bool:
    agreeing = 0
    for name, seed in product(names, seeds):
        scenario = _divided(families.generate(name, seed))
        expected: list[Match] = []
        for subpool in SUBPOOLS:
            of_all = scenario.config.get("NEGOTIATOR_SLOT_CONSTRAINT", "true")
            own = scenario.with_knobs({"NEGOTIATOR_SLOT_CONSTRAINT": f'Subpool == "{subpool}" && ({of_all})'})
            expected += stock_decisions(own, release)[0].matches
        together = scenario.with_knobs(_subpool_knobs(scenario))
        actual = decisions_of(program, together, release, keep and keep / f"{name}-{seed}")[0].matches
        if sorted(actual) == sorted(expected):
            agreeing += 1
            print(f"{name} {seed}: agrees ({len(actual)} matches)", flush=True)
        else:
            print(f"{name} {seed}: DIFFERS ({len(expected)} matches against {len(actual)})", flush=True)
            for side, matches, others in (("stock", expected, actual), ("program", actual, expected)):
                for match in sorted(set(matches) - set(others))[:3]:
                    print(f"    only {side}: {match.submitter}, {match}", flush=True)
    total = len(names) * len(seeds)
    print(f"{agreeing} of {total} scenarios agree")
    return agreeing == total


def _divided(scenario: Scenario) -> Scenario:
    """The first cycle, with each machine in one subpool and each job fitting only one."""
    first = scenario.cycles[0]
    slots = [replace(slot, ad={**slot.ad, "Subpool": _subpool_of(slot.ad["Machine"])}) for slot in first.slots]
    submitters = [replace(each, requests=list(map(_confined, each.requests))) for each in first.submitters]
    # Separate accounts start afresh, and have no floors or ceilings. Factors hold everywhere.
    accounts = [Account(each.name, 0.5, float(round(each.priority * each.factor) + 1)) for each in scenario.accounts]
    return replace(scenario, cycles=[Cycle(slots, submitters)], accounts=accounts, offer_limit=0)


def _subpool_of(text: str) -> str:
    return f'"{SUBPOOLS[zlib.crc32(text.encode()) % len(SUBPOOLS)]}"'


def _confined(request: Request) -> Request:
    requirements = f"TARGET.Subpool == {_subpool_of(str(request.cluster))} && ({request.ad['Requirements']})"
    return replace(request, ad={**request.ad, "Requirements": requirements})


def _subpool_knobs(scenario: Scenario) -> Ad:
    """Each stock negotiator has a static quota in full, so each subpool is given it too."""
    knobs = {"NEGOTIATOR_SUBPOOL": "Subpool", "NEGOTIATOR_SUBPOOL_ACCOUNTING": "separate"}
    for knob, value in scenario.config.items():
        if knob.startswith("GROUP_QUOTA_") and not knob.startswith("GROUP_QUOTA_DYNAMIC_"):
            knobs |= {f"SUBPOOL_{subpool}_{knob}": value for subpool in SUBPOOLS}
    return knobs
