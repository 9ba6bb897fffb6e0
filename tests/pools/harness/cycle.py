"""What NegotiatorLog says of a negotiation cycle."""

import re
from dataclasses import dataclass
from typing import NamedTuple

_CYCLE = re.compile(r"-+ Started Negotiation Cycle -+\n((?:(?!-+ Started Neg).)*?)-+ Finished Negotiation Cycle", re.S)
_MATCHED = re.compile(r" Matched (\d+\.\d+) (\S+) <\S+> preempting (.+) <\S+> (\S+)( \(offline\))?$", re.M)
_REJECTED = re.compile(r" Rejected (\d+\.\d+) (\S+) <\S+>: (.*?) *$", re.M)


class Match(NamedTuple):
    job: str
    submitter: str
    victim: str
    slot: str
    offline: bool


class Rejection(NamedTuple):
    job: str
    submitter: str
    reason: str


@dataclass(frozen=True)
class Cycle:
    text: str

    @property
    def matches(self) -> list[Match]:
        found = _MATCHED.findall(self.text)
        return [Match(job, submitter, victim, slot, bool(offline)) for job, submitter, victim, slot, offline in found]

    @property
    def rejections(self) -> list[Rejection]:
        return [Rejection(*fields) for fields in _REJECTED.findall(self.text)]

    @property
    def slots(self) -> list[str]:
        """The matched slots in order, without the host name that they all share."""
        return [match.slot.removesuffix("@localhost") for match in self.matches]

    @property
    def reasons(self) -> list[str]:
        return [rejection.reason for rejection in self.rejections]


def finished_cycles(log: str) -> list[Cycle]:
    return [Cycle(text) for text in _CYCLE.findall(log)]
