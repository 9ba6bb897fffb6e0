"""Pools of two hosts: a central manager, and a host with a schedd and a startd. Each is a network namespace."""

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

import pytest

from credentials import USER, identity, needs, negotiator_address, run_a_job
from harness import CURRENT, OLDER, Pool, Pools, Release
from harness.hosts import Host

slow = pytest.mark.slow
SHARED_PORT = pytest.mark.parametrize("shared_port", [pytest.param(True, marks=slow), False])


@dataclass
class Site:
    """The manager is 192.0.2.1 and 2001:db8::1, and the worker 192.0.2.2 and 2001:db8::2."""

    pools: Pools
    manager: Host
    worker: Host

    def run(self, both: str, manager: str = "", worker: str = "", release: Release = CURRENT) -> tuple[Pool, str]:
        """Runs a job, and a tool on the worker. Returns the manager's pool and the negotiator's address."""
        common = """
            NETWORK_INTERFACE = eth0
            BIND_ALL_INTERFACES = true
            CONDOR_HOST = 192.0.2.1
            COLLECTOR_HOST = $(CONDOR_HOST):9618
            COLLECTOR_PORT = 9618
            SHARED_PORT_PORT = 9618
            NEGOTIATOR_DEBUG = D_FULLDEBUG D_MATCH D_COMMAND
        """
        central = self.pools.create(
            f"{common}\nNETWORK_HOSTNAME = manager\n{both}\n{manager}", daemons=[], release=release
        )
        remote = self.pools.create(f"{common}\nNETWORK_HOSTNAME = worker\n{both}\n{worker}", release=release)
        remote.configure("DAEMON_LIST = MASTER SCHEDD STARTD")
        with self.manager.entered():
            central.start()
        with self.worker.entered():
            remote.start()
            address = negotiator_address(remote)
            run_a_job(remote)
            assert identity(remote) == f"{USER}@localdomain"
        central.wait_for_log(r"Received command 421 \(RESCHEDULE\)")
        return central, unquote(address)


@pytest.fixture
def site(pools: Pools) -> Iterator[Site]:
    with Host() as manager, Host() as worker:
        manager.connect(worker)
        for number, host in enumerate((manager, worker), 1):
            host.add_address(f"192.0.2.{number}/24")
            host.add_address(f"2001:db8::{number}/64")
        yield Site(pools, manager, worker)


@pytest.mark.parametrize(
    ("shared_port", "release"),
    [(True, CURRENT), pytest.param(False, CURRENT, marks=slow), pytest.param(True, OLDER, marks=slow)],
    ids=lambda value: value.series if isinstance(value, Release) else None,
)
def test_a_schedd_behind_a_broker(site: Site, shared_port: bool, release: Release) -> None:
    """The manager has no route to the address that the worker advertises."""
    site.worker.add_address("10.9.0.2/32", "lo")
    both = f"USE_SHARED_PORT = {shared_port}"
    central, _ = site.run(both, worker="NETWORK_INTERFACE = 10.9.0.2\nCCB_ADDRESS = $(COLLECTOR_HOST)", release=release)
    central.wait_for_log(r"Matched 1\.0 \S+ <10\.9\.0\.2:\d+\?CCBID=")


@slow
@pytest.mark.parametrize("encryption", ["REQUIRED", "NEVER"])
def test_a_broker_under_blowfish(site: Site, encryption: str, release: Release) -> None:
    """The request to the broker has a private attribute."""
    site.worker.add_address("10.9.0.2/32", "lo")
    both = f"""
        SEC_DEFAULT_CRYPTO_METHODS = BLOWFISH
        SEC_DEFAULT_ENCRYPTION = {encryption}
        SEC_FS_ENFORCE_CHANNEL_BINDING = {release == CURRENT}
    """
    central, _ = site.run(both, worker="NETWORK_INTERFACE = 10.9.0.2\nCCB_ADDRESS = $(COLLECTOR_HOST)", release=release)
    central.wait_for_log(r"Matched 1\.0 \S+ <10\.9\.0\.2:\d+\?CCBID=")


@SHARED_PORT
def test_ipv6_alone(site: Site, shared_port: bool) -> None:
    both = f"USE_SHARED_PORT = {shared_port}\nENABLE_IPV4 = false\nENABLE_IPV6 = true\nCONDOR_HOST = [2001:db8::1]"
    central, address = site.run(both, manager="NEGOTIATOR.ALLOW_WRITE = */2001:db8::/64")
    assert address.startswith("<[2001:db8::1]:") and "192.0.2" not in address
    central.wait_for_log(r"Matched 1\.0 \S+ <\[2001:db8::2\]:")


@slow
@pytest.mark.parametrize("shared_port", [True, False])
@pytest.mark.parametrize("worker", ["ENABLE_IPV6 = false", "ENABLE_IPV4 = false\nCONDOR_HOST = [2001:db8::1]"])
def test_a_manager_with_both_protocols_serves_a_worker_with_one(site: Site, shared_port: bool, worker: str) -> None:
    _, address = site.run(f"USE_SHARED_PORT = {shared_port}\nENABLE_IPV6 = true", worker=worker)
    assert "addrs=192.0.2.1-" in address and "+[2001-db8--1]-" in address


@SHARED_PORT
def test_hosts_on_one_private_network_use_it(site: Site, shared_port: bool) -> None:
    """Neither has a route to the other's public address."""
    both = f"USE_SHARED_PORT = {shared_port}\nPRIVATE_NETWORK_NAME = site\nPRIVATE_NETWORK_INTERFACE = eth0"
    site.manager.add_address("198.51.100.1/32", "lo")
    site.worker.add_address("198.51.100.2/32", "lo")
    _, address = site.run(both, "NETWORK_INTERFACE = 198.51.100.1", "NETWORK_INTERFACE = 198.51.100.2")
    assert address.startswith("<198.51.100.1:") and "PrivAddr=<192.0.2.1:" in address and "PrivNet=site" in address


@slow
@pytest.mark.parametrize("shared_port", [True, False])
def test_a_forwarding_host_is_advertised_in_our_place(site: Site, shared_port: bool) -> None:
    """The worker has no route to the manager's own address, only to the forwarded one."""
    site.manager.add_address("10.9.0.1/32", "lo")
    manager = "NETWORK_INTERFACE = 10.9.0.1\nTCP_FORWARDING_HOST = 192.0.2.1"
    _, address = site.run(f"USE_SHARED_PORT = {shared_port}", manager)
    assert address.startswith("<192.0.2.1:") and "10.9.0.1" not in address


def test_alone_it_keeps_to_its_interface_and_ports(pools: Pools) -> None:
    config = """
        NEGOTIATOR.NETWORK_INTERFACE = 192.0.2.*
        NEGOTIATOR_USE_SHARED_PORT = false
        NEGOTIATOR.IN_LOWPORT = 7000
        NEGOTIATOR.IN_HIGHPORT = 7000
        NEGOTIATOR.OUT_LOWPORT = 7100
        NEGOTIATOR.OUT_HIGHPORT = 7199
    """
    with Host() as host, host.entered():
        host.add_address("192.0.2.1/32", "lo")
        pool = pools.start(config, daemons=[], negotiator=False)
        pool.spawn_negotiator()
        assert negotiator_address(pool).startswith("<192.0.2.1:7000?")
        assert identity(pool) == f"{USER}@localdomain"
        sockets = [
            line.split()
            for line in pool.run(needs("ss"), "--tcp", "--all", "--numeric", "src", "192.0.2.1").splitlines()
        ]
        assert [local for state, _, _, local, *_ in sockets if state == "LISTEN"] == ["192.0.2.1:7000"]
        to_collector = [local for _, _, _, local, peer, *_ in sockets if peer == f"127.0.0.1:{pool.port}"]
        assert to_collector and all(local.startswith("192.0.2.1:71") for local in to_collector)


def test_alone_it_makes_its_own_shared_port_socket(pools: Pools) -> None:
    pool = pools.start("DAEMON_SOCKET_DIR = $(LOCK)/sockets", daemons=[], negotiator=False)
    negotiator = pool.spawn_negotiator("-sock", "alone")
    assert negotiator_address(pool).endswith("sock=alone>")
    assert identity(pool) == f"{USER}@localdomain"
    assert (pool.folder / "lock/sockets/alone").is_socket()
    assert negotiator.stop() == 0
    assert not (pool.folder / "lock/sockets/alone").exists()
