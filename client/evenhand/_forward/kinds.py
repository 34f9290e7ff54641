"""The kinds of event that can be forwarded, and which of them a user chose."""

from collections.abc import Sequence

from evenhand._core.errors import InputError
from evenhand._core.wire.protocol import CHANGES, OUTCOMES, JobState

JOB_KINDS: dict[int, str] = {
    JobState.SUCCEEDED: "result",
    JobState.FAILED: "failure",
    JobState.CANCELLED: "cancellation",
}
_KINDS = {"job": tuple(JOB_KINDS.values()), "board": (*OUTCOMES, *CHANGES)}


def chosen_kinds(words: Sequence[str] | None) -> dict[str, list[str]]:
    """The kinds to follow under "job" and "board". `result` means both, and `job.result` one."""
    wanted = set(OUTCOMES if words is None else map(str.lower, words))
    plain = [*dict.fromkeys(kind for kinds in _KINDS.values() for kind in kinds)]
    qualified = [f"{origin}.{kind}" for origin, kinds in _KINDS.items() for kind in kinds]
    if not wanted or not wanted <= {*plain, *qualified}:
        # The word is not repeated, because it may be a misplaced secret.
        raise InputError(
            f"--kind takes {', '.join(plain)}; write job.result or board.result for only one"
        )
    chosen = {
        origin: [kind for kind in kinds if wanted & {kind, f"{origin}.{kind}"}]
        for origin, kinds in _KINDS.items()
    }
    return {origin: kinds for origin, kinds in chosen.items() if kinds}
