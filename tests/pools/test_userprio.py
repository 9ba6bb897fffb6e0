"""The real condor_userprio, run against stock and against us with the same history, must print the same."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytest

from accounts import ANN, BOB, CAT, CONFIG, DAN, FILE, advertise_site, history, records
from harness import Ad, Pool, Pools, wait_for, wait_until_equal

OLD_PROTOCOL = {"_CONDOR_USERPRIO_USE_NEGOTIATOR_MODULAR_QUERY": "false"}

# Stock bills a slot from the second in which it reads its ad, and the two daemons do not start in the same second.
VOLATILE = re.compile(
    r"LastUpdate|.*UnchargedTime|LastHeardFrom|Updates.*|UpdateSequenceNumber|Daemon.*Time|MyCurrentTime"
)


@dataclass(frozen=True)
class Pair:
    stock: Pool
    ours: Pool

    def same(self, look: Callable[[Pool], Any]) -> Any:
        """Asserts that both give the same, and returns it."""
        __tracebackhide__ = True
        expected = look(self.stock)
        assert look(self.ours) == expected
        return expected

    def run(self, *options: str, env: dict[str, str] | None = None) -> str:
        return str(self.same(lambda pool: userprio(pool, *options, env=env)))

    def wait_for(self, name: str, attribute: str, value: object) -> None:
        """Most changes get no answer, so the tool may return before they are made."""
        for pool in (self.stock, self.ours):
            wait_until_equal(lambda pool=pool: records(pool).get(name, {}).get(attribute), value)


def userprio(pool: Pool, *options: str, env: dict[str, str] | None = None) -> str:
    """The exit status and output, without the present time and the pool's port."""
    done = pool.try_run("condor_userprio", *options, env=env)
    text = f"status {done.returncode}\n{done.stdout}{done.stderr}".replace(str(pool.port), "PORT")
    text = re.sub(r"(?m)^(Number of users.*?) +\d+/\d+/\d+ +\d+:\d+.*", r"\1", text)
    return re.sub(r"(?<=Last Priority Update:).*| *\d+\+\d\d:\d\d|(?<=expires at )\d+", "", text)


def accounting_ads(pool: Pool) -> list[Ad]:
    return pool.ads("-any", "-constraint", 'MyType == "Accounting"')


def steady(ad: Ad, *ignored: str) -> Ad:
    return {name: value for name, value in ad.items() if not VOLATILE.fullmatch(name) and name not in ignored}


def numbered_entries(text: str) -> dict[str, dict[str, str]]:
    """The entries of the tool's flat long form by name, since their numbers follow stock's hash order."""
    entries: dict[str, dict[str, str]] = {}
    for name, number, value in re.findall(r"^(\S+?)(\d*) = (.*)$", text, re.M):
        entries.setdefault(number, {})[name] = value
    return {entry.get("Name", "the rest"): steady(entry) for entry in entries.values()}


def start_pair(pools: Pools, config: str = "") -> Pair:
    past = history(int(time.time()) - 7200)
    started = []
    for stock in (True, False):
        pool = pools.start(f"{CONFIG}NEGOTIATOR_NAME = main@cm\n{config}", daemons=(), negotiator=False, stock=stock)
        pool.write(FILE, past, 0o600)
        advertise_site(pool)
        pool.one_cycle()
        wait_until_equal(lambda pool=pool: len(accounting_ads(pool)), 8)
        wait_for("the negotiator's ad", lambda pool=pool: pool.ads("-negotiator"))
        started.append(pool)
    return Pair(*started)


@pytest.fixture(scope="class")
def pair(class_pools: Pools) -> Pair:
    return start_pair(class_pools)


class TestReports:
    @pytest.mark.parametrize("source", ["-collector", "-negotiator", "old"])
    def test_tables(self, pair: Pair, source: str) -> None:
        origin, env = ("-negotiator", OLD_PROTOCOL) if source == "old" else (source, None)
        for options in (
            "-priority",
            "-all",
            "-most",
            "-usage",
            "-flat",
            "-hierarchical -quotas",
            "-surplus -sortkey",
            "-activefrom 1 1 2001",
            "-allusers -all",
            "-grouprollup -all",
            "dan",
            DAN,
        ):
            assert ("physics.hep" if "dan" not in options else DAN) in pair.run(origin, *options.split(), env=env)

    @pytest.mark.parametrize("source", ["-collector", "-negotiator"])
    def test_group_order(self, pair: Pair, source: str) -> None:
        """The tool leaves these lines in the order of the answer, which for stock is that of a hash table."""
        options = (source, "-grouporder", "-groupid", "-order")
        assert any(ANN in line for line in pair.same(lambda pool: sorted(userprio(pool, *options).splitlines())))

    def test_the_default_report(self, pair: Pair) -> None:
        report = pair.run()
        assert re.search(rf"{DAN} +2000\.00 +400\.00 +2 ", report)
        assert "gone@lab" not in report

    @pytest.mark.parametrize("source", ["-collector", "-negotiator"])
    def test_constraint_and_autoformat(self, pair: Pair, source: str) -> None:
        options = (source, "-constraint", "WeightedResourcesUsed > 2", "-af", "Name", "Priority", "Ceiling")
        lines = pair.same(lambda pool: sorted(userprio(pool, *options).splitlines()))
        assert f"{ANN} 125.0 -1" in lines

    def test_pool_and_name(self, pair: Pair) -> None:
        def look(pool: Pool) -> str:
            address = pool.run("condor_config_val", "COLLECTOR_HOST").strip()
            return userprio(pool, "-pool", address, "-name", "main@cm")

        assert DAN in pair.same(look)

    def test_modular_ads(self, pair: Pair) -> None:
        found = pair.same(lambda pool: {name: steady(ad) for name, ad in records(pool).items()})
        assert (found[DAN]["Remark"], found["physics"]["HierWeightedResourcesUsed"]) == ("kept", 7)

    @pytest.mark.parametrize("options", ["-allusers", "-grouprollup"])
    def test_flat_ad(self, pair: Pair, options: str) -> None:
        found = pair.same(lambda pool: numbered_entries(userprio(pool, "-long", "-legacy", options, env=OLD_PROTOCOL)))
        assert found["the rest"] == {"NumSubmittors": "9", "ConcurrencyLimit_licence_big": "12.0"}

    def test_input_file(self, pair: Pair) -> None:
        def look(pool: Pool) -> str:
            saved = pool.write("saved.ads", pool.run("condor_userprio", "-long", "-allusers", env=OLD_PROTOCOL))
            return userprio(pool, "-inputfile", str(saved), "-allusers")

        assert DAN in pair.same(look)

    @pytest.mark.parametrize(("name", "count"), [(ANN, 2), ("gone@lab", 0)])
    def test_resource_list(self, pair: Pair, name: str, count: int) -> None:
        slots = pair.same(lambda pool: sorted(re.findall(r"slot\d@\S+", userprio(pool, "-getreslist", name))))
        assert len(slots) == count

    def test_accounting_ads(self, pair: Pair) -> None:
        ads = pair.same(lambda pool: [steady(ad) for ad in accounting_ads(pool)])
        assert {ad["Name"]: ad["WeightedResourcesUsed"] for ad in ads}["physics.hep"] == 6


class TestChanges:
    @pytest.mark.parametrize(
        ("option", "text", "attribute", "value"),
        [
            ("-setprio", "8", "Priority", 1600),
            ("-setfactor", "2.5", "PriorityFactor", 2.5),
            ("-setceiling", "17", "Ceiling", 17),
            ("-setfloor", "3", "Floor", 3),
            ("-setaccum", "1024", "WeightedAccumulatedUsage", 1024),
            ("-setbegin", "1600000000", "BeginUsageTime", 1_600_000_000),
            ("-setlast", "1650000000", "LastUsageTime", 1_650_000_000),
        ],
    )
    def test_set(self, pair: Pair, option: str, text: str, attribute: str, value: float) -> None:
        assert pair.run(option, BOB, text).startswith("status 0")
        pair.wait_for(BOB, attribute, value)
        pair.same(lambda pool: steady(records(pool)[BOB]))

    def test_setting_a_value_makes_the_record(self, pair: Pair) -> None:
        pair.run("-setfloor", "biology.new@lab", "4")
        pair.wait_for("biology.new@lab", "Floor", 4)
        assert pair.same(lambda pool: steady(records(pool)["biology.new@lab"]))["PriorityFactor"] == 20

    @pytest.mark.parametrize(
        ("kind", "attribute", "before"),
        [("ceiling", "Ceiling", 40), ("floor", "Floor", 2), ("factor", "PriorityFactor", 400)],
    )
    def test_lease(self, pair: Pair, kind: str, attribute: str, before: int) -> None:
        assert pair.run(f"-set{kind}", DAN, "7", "-duration", "3600").startswith("status 0")
        leased = pair.same(lambda pool: steady(records(pool)[DAN], f"{attribute}LeaseExpiration"))
        assert (leased[attribute], leased[f"{attribute}PreLeaseValue"]) == (7, before)
        assert "already in effect" in pair.run(f"-set{kind}", DAN, "8", "-duration", "60")
        assert pair.run(f"-cancel{kind}lease", DAN).startswith("status 0")
        assert pair.same(lambda pool: steady(records(pool)[DAN]))[attribute] == before
        assert "lease in effect for" in pair.run(f"-cancel{kind}lease", DAN)

    def test_delete(self, pair: Pair) -> None:
        pair.run("-delete", "gone@lab")
        pair.wait_for("gone@lab", "Name", None)
        assert DAN in pair.same(lambda pool: sorted(records(pool)))

    @pytest.mark.parametrize(("options", "name"), [(("-resetusage", CAT), CAT), (("-resetall",), ANN)])
    def test_reset(self, pair: Pair, options: tuple[str, ...], name: str) -> None:
        began = int(time.time())
        pair.run(*options)
        pair.wait_for(name, "WeightedAccumulatedUsage", 0)
        pair.same(lambda pool: {name: steady(ad, "BeginUsageTime") for name, ad in records(pool).items()})
        assert records(pair.ours)[name]["BeginUsageTime"] >= began


def test_a_map_lets_others_than_administrators_set_factors(pools: Pools) -> None:
    pair = start_pair(
        pools,
        """
        NEGOTIATOR.ALLOW_ADMINISTRATOR = nobody@elsewhere
        NEGOTIATOR.SEC_ENABLE_REMOTE_ADMINISTRATION = false
        NEGOTIATOR_CLASSAD_USER_MAP_NAMES = PRIORITY_FACTOR_AUTHORIZATION
        CLASSAD_USER_MAPDATA_PRIORITY_FACTOR_AUTHORIZATION = * /@localdomain$/ biology.,chemistry.
        """,
    )
    own_identity = {"_CONDOR_SEC_USE_FAMILY_SESSION": "false"}
    assert pair.run("-setfactor", CAT, "9", env=own_identity).startswith("status 0")
    assert "is not authorized" in pair.run("-setfactor", ANN, "9", env=own_identity)
    pair.run("-setceiling", CAT, "1", env=own_identity)
    for pool in (pair.stock, pair.ours):
        pool.wait_for_log("PERMISSION DENIED .*525")
        found = records(pool)
        assert (found[CAT]["PriorityFactor"], found[CAT]["Ceiling"], found[ANN]["PriorityFactor"]) == (9, -1, 100)
