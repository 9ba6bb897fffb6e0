"""Every served command is refused to a caller below its level, and changes nothing."""

from contextlib import closing, suppress

import pytest

from credentials import negotiator_address
from harness import Pool, Pools, wait_for
from negotiator_arena.cedar import Client, ProtocolError, encode_ad, integer, loopback_port

HOLDS = {
    "READ": {"READ"},
    "WRITE": {"WRITE", "READ"},
    "NEGOTIATOR": {"NEGOTIATOR", "READ"},
    "CONFIG": {"CONFIG", "READ"},
    "ADMINISTRATOR": {"ADMINISTRATOR", "WRITE", "READ"},
    "DAEMON": {"DAEMON", "WRITE", "READ"},
    "ADVERTISE_STARTD": {"ADVERTISE_STARTD", "READ"},
    "ADVERTISE_SCHEDD": {"ADVERTISE_SCHEDD", "READ"},
    "ADVERTISE_MASTER": {"ADVERTISE_MASTER", "READ"},
    "NOBODY": set(),
}
"""Each caller is in the list of the level that it is named after."""

NAME = b"ann@site\0"
SEVEN = integer(7 * 2**28) + integer(3)
LEASE = {"Submitter": '"ann@site"', "Action": '"set"', "Duration": "999"}
QUERY = encode_ad({"Requirements": "true"})
SETTING = b"LIC_LIMIT\0LIC_LIMIT = 3\0"

COMMANDS = {
    421: ("DAEMON ADVERTISE_SCHEDD ADMINISTRATOR", b""),
    449: ("ADMINISTRATOR", NAME + SEVEN),
    459: ("WRITE", NAME + SEVEN),
    494: ("ADMINISTRATOR", NAME + SEVEN),
    **dict.fromkeys((525, 530, 495, 496), ("ADMINISTRATOR", NAME + integer(7))),
    532: ("ADMINISTRATOR", encode_ad(LEASE | {"Ceiling": "7"})),
    533: ("ADMINISTRATOR", encode_ad(LEASE | {"Floor": "7"})),
    534: ("ADMINISTRATOR", encode_ad(LEASE | {"PriorityFactor": "7.0"})),
    **dict.fromkeys((458, 482), ("ADMINISTRATOR", NAME)),
    **dict.fromkeys((460, 60004, 60005, 60006, 60012, 60015, 60016, 60041, 60042), ("ADMINISTRATOR", b"")),
    463: ("READ", NAME),
    **dict.fromkeys((451, 514), ("READ", b"")),
    **dict.fromkeys((50, 78), ("READ", QUERY)),
    **dict.fromkeys((457, 60007), ("READ", b"LOG\0")),
    **dict.fromkeys((97001, 97002), ("READ", b"{}\0")),
    60000: ("DAEMON", integer(15)),
    60013: ("ADMINISTRATOR", integer(0) + b"NEGOTIATOR\0"),
    60017: ("DAEMON", integer(1) * 4),
    60020: ("READ", b""),
    60021: ("WRITE", b""),
    60022: ("NEGOTIATOR", b""),
    60023: ("ADMINISTRATOR", b""),
    60024: ("ADMINISTRATOR", b""),
    60025: ("CONFIG", b""),
    60026: ("DAEMON", b""),
    60027: ("ADVERTISE_STARTD", b""),
    60028: ("ADVERTISE_SCHEDD", b""),
    60029: ("ADVERTISE_MASTER", b""),
}
"""The levels that may give each command, and a payload with which it would do something."""

SETTING_A_KNOB = (60002, 60003)
FOR_ANYBODY = (60011, 60045)


class Negotiator:
    """Calls in the clear under any name, and sends the payload whatever the answer to the handshake."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.port = loopback_port(negotiator_address(pool))

    def open(self, client: Client, caller: str, request: dict[str, str]) -> dict[str, str]:
        offer = {"NewSession": '"YES"', "AuthenticationNew": '"REQUIRED"', "AuthMethods": '"CLAIMTOBE"'}
        client.send(integer(60010), encode_ad(request | offer))
        client.receive()
        for message in (integer(2), integer(1) + f"{caller}@site\0".encode()):
            client.send(message)
            client.receive()
        client.receive()
        return client.receive().ad()

    def call(self, caller: str, command: int, payload: bytes) -> str:
        with closing(Client(self.port)) as client:
            session = self.open(client, caller, {"Command": str(command)})
            with suppress(OSError):
                if payload:
                    client.send(payload)
                client.await_hangup()
        return session["returncode"].strip('"')

    def commands_of(self, caller: str, example: int) -> set[int]:
        with closing(Client(self.port)) as client:
            session = self.open(client, caller, {"Command": "60010", "AuthCommand": str(example)})
        return {int(number) for number in session["validcommands"].strip('"').split(",")}

    def state(self) -> object:
        """All that a command could change."""
        with closing(Client(self.port)) as client:
            self.open(client, "READ", {"Command": "78"})
            client.send(QUERY)
            answer, records = client.receive(), []
            while answer.integer():
                records.append({name: value for name, value in answer.ad().items() if name != "lastupdate"})
        log = self.pool.log()
        return records, log.count("Started Negotiation Cycle"), log.count("Got SIG"), self.pool.negotiator_pid()


@pytest.fixture(scope="module")
def negotiator(module_pools: Pools) -> Negotiator:
    lists = "".join(f"NEGOTIATOR.ALLOW_{level} = {level}@site\n" for level in HOLDS)
    config = """
        NEGOTIATOR.SEC_DEFAULT_AUTHENTICATION_METHODS = CLAIMTOBE
        NEGOTIATOR.SEC_DEFAULT_ENCRYPTION = OPTIONAL
        NEGOTIATOR.SEC_DEFAULT_INTEGRITY = OPTIONAL
        USE_SHARED_PORT = false
        NEGOTIATOR_INTERVAL = 86400
        NEGOTIATOR_CYCLE_DELAY = 0
        NEGOTIATOR_MIN_INTERVAL = 0
        ENABLE_RUNTIME_CONFIG = true
        ENABLE_PERSISTENT_CONFIG = true
        PERSISTENT_CONFIG_DIR = $(SPOOL)
        SETTABLE_ATTRS_DAEMON = *_LIMIT
    """
    pool = module_pools.start(lists + config, daemons=[])
    pool.wait_for_log("Finished Negotiation Cycle")
    negotiator = Negotiator(pool)
    before = negotiator.state()
    assert negotiator.call("ADMINISTRATOR", 494, NAME + integer(2**30) + integer(9)) == "AUTHORIZED"
    wait_for("the administrator's change", lambda: negotiator.state() != before)
    return negotiator


def test_no_served_command_is_left_out_here(negotiator: Negotiator) -> None:
    examples = {levels: command for command, (levels, _) in COMMANDS.items() if levels in HOLDS} | {"NOBODY": 60011}
    served = set().union(*(negotiator.commands_of(caller, example) for caller, example in examples.items()))
    assert served == {*COMMANDS, *SETTING_A_KNOB, *FOR_ANYBODY}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_caller_below_the_level_is_refused(negotiator: Negotiator, command: int) -> None:
    levels, payload = COMMANDS[command]
    before, since = negotiator.state(), len(negotiator.pool.log())
    for caller in (caller for caller, holds in HOLDS.items() if holds.isdisjoint(levels.split())):
        assert negotiator.call(caller, command, payload) == "DENIED", caller
        line = f"PERMISSION DENIED to {caller}@site from host 127.0.0.1 for command {command} .* {levels.split()[0]}: "
        negotiator.pool.wait_for_log(line, since=since)
    with closing(Client(negotiator.port)) as client, pytest.raises((ProtocolError, ConnectionError)):
        client.send(integer(command), payload)
        client.receive()
    negotiator.pool.wait_for_log(f"PERMISSION DENIED to unauthenticated@unmapped .* command {command} ", since=since)
    assert negotiator.state() == before


@pytest.mark.parametrize("command", SETTING_A_KNOB)
def test_a_knob_is_set_only_at_the_level_that_lists_it(negotiator: Negotiator, command: int) -> None:
    """A CLAIMTOBE session is limited to its command's level, so the list is that of DAEMON."""

    def answer(caller: str) -> int:
        with closing(Client(negotiator.port)) as client:
            negotiator.open(client, caller, {"Command": str(command)})
            client.send(SETTING)
            return client.receive().integer()

    before = sorted((negotiator.pool.folder / "spool").iterdir())
    for caller in HOLDS.keys() - {"DAEMON"}:
        assert answer(caller) == -1, caller
    assert sorted((negotiator.pool.folder / "spool").iterdir()) == before
    assert answer("DAEMON") == 0
