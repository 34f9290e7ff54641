"""How a cross-check is declared, and what it gives back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from evenhand._core.gate.codes import Code
from evenhand.v1.results_pb2 import CrossCheck
from evenhand_server.analysis.checks.readings import Readings
from evenhand_server.analysis.checks.view import View

# It yields nothing where the check does not apply, and may yield several ways to read the votes.
Reader = Callable[[View], Iterator[Readings]]


@dataclass(frozen=True)
class Check:
    description: CrossCheck
    read: Reader
    # Whether it needs the votes as they were cast. A fit with gold is of predicted labels instead.
    needs_cast_votes: bool


CHECKS: list[Check] = []


def cross_check(
    name: str, code: Code, *, phrase: str, remedy: str, needs_cast_votes: bool = False
) -> Callable[[Reader], Reader]:
    """A decorator that adds a function to `CHECKS`. `CrossCheck` describes the other arguments."""

    def declare(read: Reader) -> Reader:
        description = CrossCheck(name=name, code=code, phrase=phrase, remedy=remedy)
        CHECKS.append(Check(description, read, needs_cast_votes))
        return read

    return declare
