"""Bearer tokens, asked of every RPC but health."""

import hashlib
import hmac
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import grpc

from evenhand._core.errors import InputError, ServiceError
from evenhand._core.protocol import check_token
from evenhand_server.gateway.statuses import Context, abort

OPEN_SERVICE = "/grpc.health.v1.Health/"
# All that a read-only token may call. A new RPC is closed to it until it is listed here.
READING = {
    *("GetJob", "WaitJob", "ReadResult", "ListJobs", "WatchJobs", "ListWorkers"),
    *("GetBoard", "ListBoards", "ReadBoardResult", "ReadBoardHistory", "WatchBoard", "ExportBoard"),
    "ServerReflectionInfo",
}
# With no spaces in it, a gateway that does not know this form takes no mere mark for a token.
_ENTRY = re.compile(r"(?P<token>.*?)(?P<marks>(,name=[^,]{1,64}|,read-only)*)")
_STRAY_MARK = re.compile(r"(^|,)(name=.|read[-_]?only)|^$", re.IGNORECASE)


@dataclass(frozen=True)
class Holder:
    name: str
    is_read_only: bool


class Tokens:
    """From entries of the form TOKEN[,name=NAME][,read-only]."""

    def __init__(self, entries: Sequence[str]) -> None:
        self._holders: dict[bytes, Holder] = {}
        for entry in entries:
            check_token(entry)
            found = _ENTRY.fullmatch(entry)
            if not found or _STRAY_MARK.search(found["token"]):
                raise InputError("write a token as TOKEN,name=NAME,read-only, with no spaces")
            marks = dict(mark.partition("=")[::2] for mark in found["marks"].split(","))
            holder = Holder(marks.get("name", ""), "read-only" in marks)
            if self._holders.setdefault(_digest(f"Bearer {found['token']}"), holder) != holder:
                raise InputError("a token is given twice, with other names or rights; keep one")

    def __len__(self) -> int:
        return len(self._holders)

    def holder(self, metadata: Any) -> Holder | None:
        """Whose token a call's metadata has, if it is one of these."""
        given = _digest(dict(metadata).get("authorization", ""))
        found = [each for known, each in self._holders.items() if hmac.compare_digest(given, known)]
        return found[0] if found else None

    def name(self, context: Context) -> str:
        """The name of the call's token, or "" if it has none."""
        holder = self.holder(context.invocation_metadata())
        return holder.name if holder else ""


def _digest(header: str | bytes) -> bytes:
    # Digests are equally long, so comparing them gives away not even a token's length.
    return hashlib.sha256(header.encode() if isinstance(header, str) else header).digest()


async def _refuse(error: ServiceError, _requests: Any, context: Context) -> None:
    await abort(context, "any", error)


class RequireToken(grpc.aio.ServerInterceptor):
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        method = handler_call_details.method
        holder = self._tokens.holder(handler_call_details.invocation_metadata)
        if method.startswith(OPEN_SERVICE):
            return await continuation(handler_call_details)
        if holder is None:
            error = ServiceError(
                "the token is missing or wrong; set EVENHAND_TOKEN to one that the gateway accepts",
                "UNAUTHENTICATED",
            )
        elif holder.is_read_only and method.rpartition("/")[2] not in READING:
            error = ServiceError("this token is read-only; use one that may write", "READ_ONLY")
        else:
            return await continuation(handler_call_details)
        return grpc.stream_stream_rpc_method_handler(partial(_refuse, error))
