"""Made-up offline machines, and jobs for them."""

from harness import Pool

JOB = "request_memory = 128\nrequest_disk = 1"


def machine(pool: Pool, host: str, memory: int, **changes: object) -> str:
    arch = pool.run("condor_config_val", "ARCH").strip()
    attributes = {
        "MyType": '"Machine"',
        "Name": f'"slot1@{host}"',
        "Machine": f'"{host}"',
        "MyAddress": f'"<127.0.0.1:{pool.port}>"',
        "StartdIpAddr": f'"<127.0.0.1:{pool.port}>"',
        "Offline": "true",
        "State": '"Unclaimed"',
        "Activity": '"Idle"',
        "SlotID": 1,
        "Cpus": 1,
        "Memory": memory,
        "Disk": 10_000_000,
        "SlotWeight": "Cpus",
        "Rank": 0.0,
        "CurrentRank": 0.0,
        "Arch": f'"{arch}"',
        "CondorVersion": f'"{pool.release.version}"',
        "OpSys": '"LINUX"',
        "HasFileTransfer": "true",
        "FileSystemDomain": '"localdomain"',
        "Requirements": "TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory",
        "Unhibernate": "MY.MachineLastMatchTime =!= undefined",
    }
    return "\n".join(f"{name} = {value}" for name, value in (attributes | changes).items())


def three_machines(pool: Pool, **changes: object) -> list[str]:
    return [machine(pool, f"h{number}", 1000 * number, **changes) for number in (1, 2, 3)]


def offer(pool: Pool, machines: list[str], jobs: int) -> None:
    pool.advertise(*machines)
    pool.submit(JOB, jobs)
    pool.wait_for_slots(len(machines))
    pool.wait_for_idle(jobs)
