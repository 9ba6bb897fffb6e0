"""Past each limit in docs/reliability.md comes a clear refusal. The binary runs under caps on memory and CPU time."""

import json
import re
import socket
import struct
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from credentials import USER, identity, negotiator_address
from harness import Pool, Pools, stock_is_under_test
from harness.waiting import DEADLINE_SECONDS

pytestmark = pytest.mark.skipif(stock_is_under_test(), reason="these limits are our own")

CAPPED = ("prlimit", f"--as={1 << 30}", "--cpu=30", "--nofile=1024", "--core=0")
# Each thread takes address space, so their number must not depend on the machine.
THREADS = {"RAYON_NUM_THREADS": "2", "TOKIO_WORKER_THREADS": "2"}

DC_AUTHENTICATE, DC_CONFIG_RUNTIME, DC_CONFIG_VAL, DC_FETCH_LOG = 60010, 60003, 60007, 60013


def run(program: Path, *arguments: str | Path, **environment: str) -> subprocess.CompletedProcess[str]:
    command = [*CAPPED, program, *arguments]
    done = subprocess.run(command, env={"PATH": "/usr/bin", **THREADS, **environment}, capture_output=True, text=True)
    assert done.returncode in (0, 1), f"it crashed or met a cap: {done.returncode} {done.stderr[-1000:]}"
    return done


def chain(length: int, template: str, last: str, name: str = "A") -> str:
    """`A0` to `A{length}`, each defined from the next, which the template calls `@`."""
    links = [f"{name}{link} = {template.replace('@', f'{name}{link + 1}')}\n" for link in range(length)]
    return "".join(links) + f"{name}{length} = {last}\n"


BACK_TRACKING = f'regexp("(a|aa)+$", "{"a" * 60}!")'
LONG_STRING = f'"{"x" * 50_000}"'

EXPRESSIONS = {
    "brackets": ("A0 = " + "(" * 100_000, "expected less deep nesting"),
    "operators": ("A0 = 1" + " + 1" * 100_000, "expected a shorter chain of operators"),
    "records in JSON": ('{"A0":' * 100_000, "expected less deep nesting"),
    "references": (chain(1000, "@", "1"), "error"),
    "calls": ("A0 = [a = {sum(a)}].a[0]", "error"),
    "steps": (chain(60, "@ + @", f"size({LONG_STRING})"), "error"),
    "string growth": (chain(40, 'replace(".*", @, "\\0\\0\\0\\0")', '"x"'), "error"),
    "list growth": (chain(60, "{@, @}", LONG_STRING), "error"),
    "back-tracking": (f"A0 = {BACK_TRACKING}", "error"),
    "back-tracking from many starts": (f'A0 = regexp("(a|aa)+$", "{("a" * 22 + "!") * 40_000}")', "error"),
    "many searches": (chain(30, "int(@) + int(@)", BACK_TRACKING), "error"),
}


@pytest.mark.parametrize("case", EXPRESSIONS)
def test_an_expression(program: Path, tmp_path: Path, case: str) -> None:
    ad, expected = EXPRESSIONS[case]
    (tmp_path / "ad").write_text(ad)
    done = run(program, "eval", "--my", tmp_path / "ad", "A0")
    assert done.stdout == "error\n" if expected == "error" else expected in done.stderr


CONFIGURATIONS = {
    "doubling macros": (chain(60, "$(@)$(@)", "x"), "expand without end, or to more than 4 MB"),
    "self-doubling": ("A0 = x\n" + "A0 = $(A0)$(A0)\n" * 60, "expand without end, or to more than 4 MB"),
    "nested macros": (chain(1000, "$(@)", "x"), "nested more than 100 deep"),
    "circular macros": ("A0 = $(B)\nB = $(A0)\n", "macros refer to each other"),
    "includes": ("include : $(CONFIG_ROOT)/condor_config\n", "includes are nested 20 deep"),
    "endless file": ("include : /dev/zero\n", "64 MB or more"),
    "conditions": ("if true\n" * 1000, "line 64: conditionals are nested too deeply"),
}


@pytest.mark.parametrize("case", CONFIGURATIONS)
def test_a_configuration(program: Path, tmp_path: Path, case: str) -> None:
    text, expected = CONFIGURATIONS[case]
    (tmp_path / "condor_config").write_text(text)
    done = run(program, "config", "A0", CONDOR_CONFIG=str(tmp_path / "condor_config"))
    assert done.returncode == 1 and expected in done.stderr


def job(owner: str, cluster: int, lines: str) -> str:
    usual = "ProcId = 0\nRequestCpus = 1\nRequestMemory = 1\nRequirements = true"
    return f'Owner = "{owner}"\nClusterId = {cluster}\n{usual}\n{lines}\n\n'


def test_costly_requests_cost_only_themselves(program: Path, tmp_path: Path) -> None:
    """Each kind of request is repeated, in variants, against 3,000 slots that all differ."""
    long = f'"{"x" * 8000}"'
    kinds = [
        chain(40, "@ + @", f"strcmp(TARGET.Name, {long})") + "Requirements = A0 == @",
        chain(40, "@ + @", f"strcmp(TARGET.Name, {long})") + 'Requirements = eval(strcat("A", TARGET.Cpus)) == @ || A0',
        chain(30, 'replace(".*", @, "\\0\\0\\0\\0")', "TARGET.Name") + "Requirements = size(A0) == @",
        f'Requirements = regexp("(a|aa)+$", strcat("{"a" * 60}!@", TARGET.Name))',
        "Requirements = Requirements && TARGET.Memory > @",
    ]
    slot = 'Name = "slot@{0}"\nState = "Unclaimed"\nCpus = 1\nMemory = {0}\nRequirements = true\n\n'
    (tmp_path / "slots.ads").write_text("".join(map(slot.format, range(3000))))
    # With no limit on a submitter's time, only the limit on steps can save the cycle.
    times = (f"NEGOTIATOR_MAX_TIME_PER_{whom} = 100000\n" for whom in ("SUBMITTER", "SCHEDD", "PIESPIN", "CYCLE"))
    (tmp_path / "condor_config").write_text("UID_DOMAIN = x\n" + "".join(times))
    costly = [job("eve", number, kinds[number % 5].replace("@", str(1000 + number))) for number in range(1, 41)]
    large = "".join(f'Attribute{number} = "{"x" * 45}"\n' for number in range(850))
    (tmp_path / "jobs.ads").write_text("".join([*costly, job("eve", 98, "Rank = 1"), job("zoe", 99, large)]))
    result = json.loads(run(program, "simulate", "--json", tmp_path).stdout)
    assert sorted(match["job"] for match in result["matches"]) == ["98.0", "99.0"]
    reasons = [rejection["reason"] for rejection in result["rejections"]]
    assert len(reasons) == 40
    assert reasons.count("no match found: the job's expressions take too long to evaluate") == 32


def test_long_lists_of_hosts_are_not_too_costly(program: Path, tmp_path: Path) -> None:
    hosts = [f"node{number:05}.cluster.example.org" for number in range(10_000)]
    slot = 'Name = "slot@{0}"\nMachine = "{0}"\nState = "Unclaimed"\nCpus = 1\nRequirements = true\n\n'
    (tmp_path / "slots.ads").write_text("".join(map(slot.format, hosts)))
    (tmp_path / "condor_config").write_text("UID_DOMAIN = x\n")
    wishes = [
        f'!stringListMember(TARGET.Machine, "{",".join(hosts[:3000])}")',
        f'!member(TARGET.Machine, split("{",".join(hosts[:-1])}"))',
        f'regexp("^({"|".join(hosts[5000:6000])})$", TARGET.Machine)',
    ]
    jobs = (job("ann", number, f"Requirements = {wish}") for number, wish in enumerate(wishes, 1))
    (tmp_path / "jobs.ads").write_text("".join(jobs))
    result = json.loads(run(program, "simulate", "--json", tmp_path).stdout)
    assert result["rejections"] == []
    first, second, third = (hosts.index(match["slot"].removeprefix("slot@")) for match in result["matches"])
    assert first >= 3000
    assert second == 9999
    assert 5000 <= third < 6000


def integers(*values: int) -> bytes:
    return struct.pack(f">{len(values)}q", *values)


def packet(body: bytes, is_last: bool = True) -> bytes:
    return struct.pack(">?I", is_last, len(body)) + body


MESSAGES = {
    "before authorization": (packet(b"x" * 200_000), "longer than the limit of 131072 bytes"),
    "after authorization": (
        packet(integers(DC_CONFIG_VAL)) + packet(b"x" * 600_000, is_last=False) * 2,
        "longer than the limit of 1048576 bytes",
    ),
    "a packet": (struct.pack(">?I", True, 0x7FFFFFFF), "bad packet header"),
    "attributes": (packet(integers(DC_AUTHENTICATE, 1 << 40)), "is said to have 1099511627776 attributes"),
    "attributes in a handshake": (
        packet(integers(DC_AUTHENTICATE, 101) + b"A = 1\0" * 101 + b"\0\0"),
        "a handshake ad has 101 attributes",
    ),
    "a knob's name": (
        packet(integers(DC_CONFIG_RUNTIME)) + packet(b"K" * 1_000_000 + b"\0\0"),
        "not one assignment to one knob",
    ),
    "a log's name": (
        packet(integers(DC_FETCH_LOG)) + packet(integers(0) + b"K" * 1_000_000 + b"\0"),
        r"no knob is named .* \[\d+ bytes left out\] K+_LOG",
    ),
}


def start(pools: Pools, config: str) -> Pool:
    pool = pools.start(config, daemons=[], negotiator=False)
    environment = {"_CONDOR_SEC_USE_FAMILY_SESSION": "false", **THREADS}
    pool.spawn(*CAPPED, pool.program, "-f", "-p", str(pools.port()), env=environment)
    return pool


def port_of(pool: Pool) -> int:
    return int(re.findall(r":(\d+)", negotiator_address(pool))[0])


def dial(port: int) -> socket.socket:
    return socket.create_connection(("127.0.0.1", port), DEADLINE_SECONDS)


def test_a_handshake_has_a_deadline(pools: Pools) -> None:
    pool = start(pools, "NEGOTIATOR.SEC_TCP_SESSION_DEADLINE = 2")
    with dial(port_of(pool)) as caller:
        assert caller.recv(1) == b""
    pool.wait_for_log("refused a connection from 127.0.0.1: timed out after 2s")


class TestCallers:
    """Of a negotiator that lets anybody on loopback read, and administer, with no handshake."""

    @pytest.fixture(scope="class")
    @classmethod
    def pool(cls, class_pools: Pools) -> Pool:
        features = ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY")
        levels = ("READ", "ADMINISTRATOR", "DAEMON")
        config = "".join(f"NEGOTIATOR.SEC_{level}_{feature} = OPTIONAL\n" for level in levels for feature in features)
        return start(class_pools, config + "NEGOTIATOR.ALLOW_READ = *\nNEGOTIATOR.ALLOW_ADMINISTRATOR = *\n")

    @pytest.fixture
    def caller(self, pool: Pool) -> Iterator[socket.socket]:
        with dial(port_of(pool)) as caller:
            yield caller
        assert identity(pool).startswith(f"{USER}@")

    @pytest.mark.parametrize("case", MESSAGES)
    def test_a_message(self, pool: Pool, caller: socket.socket, case: str) -> None:
        sent, line = MESSAGES[case]
        since = len(pool.log())
        with suppress(ConnectionError):
            caller.sendall(sent)
        pool.wait_for_log(line, since=since)
        assert max(map(len, pool.log().splitlines())) < 10_000

    def test_strangers_leave_room_for_a_caller_who_authenticates(self, pool: Pool, caller: socket.socket) -> None:
        port = port_of(pool)
        with ExitStack() as crowd:
            for number in range(900):
                stranger = crowd.enter_context(dial(port))
                stranger.sendall(packet(integers(DC_CONFIG_VAL)) if number % 2 else b"")
            pool.wait_for_log("too many connections are open")
            assert caller.recv(1) == b""
            assert identity(pool).startswith(f"{USER}@")
            assert "cannot accept" not in pool.log()
