"""Pieces of configuration that several tests use."""

TWO_STARTDS = ("SCHEDD", "STARTD_H1", "STARTD_H2")
"""The daemons of a pool with the hosts h1 and h2. Its configuration needs `TWO_HOSTS`."""

TWO_HOSTS = "DC_DAEMON_LIST = + STARTD_H1 STARTD_H2\n" + "".join(
    f"""
    STARTD_{host} = $(STARTD)
    STARTD_{host}_ARGS = -local-name {host}
    {host}.STARTD_NAME = {host.lower()}
    {host}.STARTD_LOG = $(LOG)/StartLog.{host}
    {host}.STARTD_ADDRESS_FILE = $(LOG)/.startd_address.{host}
    """
    for host in ("H1", "H2")
)


def static_slots(number: int) -> str:
    """One-core slots whose claims end with their jobs."""
    return f"""
    NUM_CPUS = {number}
    SLOT_TYPE_1 = cpus=1
    NUM_SLOTS_TYPE_1 = {number}
    SLOT_TYPE_1_PARTITIONABLE = false
    CLAIM_WORKLIFE = 0
    """


def partitionable_slot(number: int, resources: str, **settings: object) -> str:
    """One slot of type `number`, with settings for that type alone."""
    prefix = f"SLOT_TYPE_{number}"
    lines = [f"{prefix} = {resources}", f"{prefix}_PARTITIONABLE = true", f"NUM_SLOTS_TYPE_{number} = 1"]
    return "\n".join(["", *lines, *(f"{prefix}_{knob} = {value}" for knob, value in settings.items()), ""])


SECOND_SCHEDD = """
DC_DAEMON_LIST = + SCHEDD_TWO
SCHEDD_TWO = $(SCHEDD)
SCHEDD_TWO_ARGS = -local-name TWO
TWO.SCHEDD_NAME = two@
TWO.SCHEDD_LOG = $(LOG)/SchedLog.two
TWO.SPOOL = $(LOCAL_DIR)/spool-two
TWO.SCHEDD_ADDRESS_FILE = $(LOG)/.schedd_address.two
TWO.SCHEDD_DAEMON_AD_FILE = $(LOG)/.schedd_classad.two
"""
