"""Every error that Evenhand raises on purpose."""

from typing import ClassVar


class EvenhandError(Exception):
    """The base of Evenhand's errors. `reason` is a stable code, and the message is for people."""

    default_reason: ClassVar[str] = "INTERNAL"

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason or self.default_reason


class InputError(EvenhandError, ValueError):
    """The votes, a file or an option is wrong, or past a limit."""

    default_reason = "INVALID_INPUT"


class MissingDependencyError(EvenhandError):
    """An extra or a program is not installed."""

    default_reason = "MISSING_DEPENDENCY"


class ServiceError(EvenhandError):
    """The service refused a request or could not serve it."""


class UnavailableError(ServiceError):
    """The gateway or its Redis cannot be reached."""

    default_reason = "UNAVAILABLE"


class NotFoundError(ServiceError):
    """No such job or board, or a result or the cursor has expired.

    Where a watch of all boards has a gap, `resume_after` is the cursor from which it gets every
    event that is left. Otherwise it is None.
    """

    default_reason = "JOB_NOT_FOUND"

    def __init__(
        self, message: str, reason: str | None = None, resume_after: str | None = None
    ) -> None:
        super().__init__(message, reason)
        self.resume_after = resume_after


class JobFailedError(EvenhandError):
    """The job ended without a result."""

    default_reason = "JOB_FAILED"


class JobCancelledError(JobFailedError):
    """The job was cancelled."""

    default_reason = "JOB_CANCELLED"


class JobTimeoutError(EvenhandError, TimeoutError):
    """The `timeout` passed before the result came. The job keeps running."""

    default_reason = "WAIT_TIMEOUT"


class GateError(EvenhandError):
    """`Decision.require` found no pass. `reason` is GATE_FAILED or GATE_INCONCLUSIVE."""

    default_reason = "GATE_FAILED"
