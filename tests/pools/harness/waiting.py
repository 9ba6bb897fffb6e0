"""Waiting on conditions. conftest.py adds the ends of the logs to the report of a test that fails."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

DEADLINE_SECONDS = float(os.environ.get("TEST_DEADLINE", 120))
"""Far more than anything needs, so that a loaded machine fails no test."""


def wait_for(what: str, look: Callable[[], T | None], timeout: float = DEADLINE_SECONDS) -> T:
    """Returns the first true value of `look`, which is asked less often as time passes."""
    __tracebackhide__ = True
    began = time.monotonic()
    while not (found := look()):
        waited = time.monotonic() - began
        if waited > timeout:
            raise AssertionError(f"waited {timeout:g} s for {what}")
        time.sleep(min(0.05 + waited / 4, 1.0))
    return found


def wait_until_equal(look: Callable[[], T], expected: T, timeout: float = DEADLINE_SECONDS) -> None:
    __tracebackhide__ = True
    try:
        wait_for(repr(expected), lambda: look() == expected, timeout)
    except AssertionError as error:
        raise AssertionError(f"{error}, but have {look()!r}") from None
