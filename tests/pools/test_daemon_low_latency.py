"""config/low-latency.conf: many cycles, and no trace of those in which nothing happens."""

from harness import REPOSITORY, Pool, Pools, wait_for

LOW_LATENCY = (REPOSITORY / "config" / "low-latency.conf").read_text()
ACCOUNTING = ("-any", "-constraint", 'MyType == "Accounting"')


def traces(pool: Pool) -> tuple[object, ...]:
    sequences = [ad["UpdateSequenceNumber"] for ad in (*pool.ads("-negotiator"), *pool.ads(*ACCOUNTING))]
    return pool.log(), pool.log("MatchLog"), (pool.folder / "spool/Accountantnew.log").read_text(), sequences


def stays_quiet_for_five_cycles(pool: Pool) -> bool:
    def cycles() -> int:
        return pool.log("SchedLog").count("Finished negotiating for stuck")

    before, first = traces(pool), cycles()
    wait_for("five cycles", lambda: cycles() >= first + 6)
    return traces(pool) == before


def test_only_cycles_that_change_something_leave_a_trace(pools: Pools) -> None:
    pool = pools.start(LOW_LATENCY + "NEGOTIATOR_DEBUG = D_MATCH\nNUM_CPUS = 2\n")
    pool.submit("requirements = false", user="stuck")
    pool.submit(user="ann")
    pool.wait_for_running(1)
    pool.wait_for_log("Rejected 1.0 ", "MatchLog")
    wait_for("silence", lambda: stays_quiet_for_five_cycles(pool))

    pool.run("condor_userprio", "-setfactor", "ann@localdomain", "7")
    wait_for("the new factor", lambda: [ad for ad in pool.ads(*ACCOUNTING) if round(ad["PriorityFactor"]) == 7])
    pool.submit(user="bob")
    pool.wait_for_running(2)
    matched = {match.submitter for cycle in pool.cycles() for match in cycle.matches}
    assert matched == {"ann@localdomain", "bob@localdomain"}
