"""The parts of the gRPC contract that the protos cannot state."""

import re
from enum import IntEnum
from typing import Final, Literal, get_args

from evenhand._core.checks import check_choice
from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand.v1 import jobs_pb2

# As `after`, starts a watch at the oldest event that is kept.
BEGINNING: Final = "beginning"
# The domain of the google.rpc.ErrorInfo that carries an error's reason.
ERROR_DOMAIN = "evenhand"


class JobState(IntEnum):
    """The state of a job. SUCCEEDED, FAILED and CANCELLED are final."""

    QUEUED = jobs_pb2.JOB_STATE_QUEUED
    RUNNING = jobs_pb2.JOB_STATE_RUNNING
    SUCCEEDED = jobs_pb2.JOB_STATE_SUCCEEDED
    FAILED = jobs_pb2.JOB_STATE_FAILED
    CANCELLED = jobs_pb2.JOB_STATE_CANCELLED

    @property
    def is_final(self) -> bool:
        return self in FINAL_STATES

    def __str__(self) -> str:
        return self.name


FINAL_STATES: frozenset[int] = frozenset({JobState.SUCCEEDED, JobState.FAILED, JobState.CANCELLED})


def check_token(token: str) -> None:
    if not re.fullmatch(r"[!-~]{1,1024}", token):
        raise InputError("a token must be printable ASCII with no spaces, 1,024 characters at most")


# The kinds of a board's event that make a new revision.
CHANGES = ("batch", "retraction", "settings", "pin", "unpin", "window")
# The kinds of a board's event that a watch gives unless asked for others.
OUTCOMES = ("result", "failure", "decision")
LONGEST_BOARD_NAME = 100
# How the request id of a job that refits a board begins.
REFIT_PREFIX = "refit-"


def check_board_name(name: object) -> None:
    """Refuses a name that would not be safe in a URL's path, a metric's label and a shell."""
    form = rf"[^\W_][\w .:@+-]{{0,{LONGEST_BOARD_NAME - 1}}}(?<! )"
    if not (isinstance(name, str) and re.fullmatch(form, name)):
        raise InputError(
            f"a board cannot be called {quoted(name)}; use up to {LONGEST_BOARD_NAME} letters, "
            "digits, spaces and _.:@+-, starting with a letter or a digit"
        )


# What a job on the service may ask to run on.
JobDevice = Literal["auto", "cpu", "cuda"]


def check_job_device(device: str) -> None:
    check_choice("with a server, the device", device, get_args(JobDevice))
