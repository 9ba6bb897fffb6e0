"""Real HTCondor pools for tests. conftest.py has the fixtures that start them."""

from .cycle import Cycle, Match, Rejection
from .pool import Ad, Pool
from .pools import Pools
from .processes import Process
from .programs import CURRENT, OLDER, REPOSITORY, Release, stock_is_under_test
from .waiting import wait_for, wait_until_equal

__all__ = [
    "CURRENT",
    "OLDER",
    "REPOSITORY",
    "Ad",
    "Cycle",
    "Match",
    "Pool",
    "Pools",
    "Process",
    "Rejection",
    "Release",
    "stock_is_under_test",
    "wait_for",
    "wait_until_equal",
]
