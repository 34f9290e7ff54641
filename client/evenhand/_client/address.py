"""How to reach a gateway: its address, its token, TLS, and the channel's options."""

import os
import re
from os import PathLike
from pathlib import Path

import grpc

from evenhand._core.addresses import is_local_destination
from evenhand._core.errors import InputError
from evenhand._core.wire.protocol import check_token

DEFAULT_ADDRESS = "127.0.0.1:50051"
OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    # Pings find a gateway that vanished without closing its connections.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.use_local_subchannel_pool", 1),
]


class Target:
    """A gateway. Each argument that is not given comes from its EVENHAND_* variable."""

    def __init__(
        self, address: str | None, token: str | None, tls: bool, ca_file: str | PathLike[str] | None
    ) -> None:
        self.address = address or os.getenv("EVENHAND_SERVER") or DEFAULT_ADDRESS
        if re.match(r"(https?|grpcs?)://", self.address):
            raise InputError("the server's address must be HOST:PORT, with no scheme before it")
        token = (token or os.getenv("EVENHAND_TOKEN", "")).strip()
        if token:
            check_token(token)
        self.metadata = (("authorization", f"Bearer {token}"),) if token else ()
        ca_file = ca_file or os.getenv("EVENHAND_CA_FILE")
        tls = tls or os.getenv("EVENHAND_TLS", "").lower() in {"1", "true", "yes", "on"}
        try:
            roots = Path(ca_file).read_bytes() if ca_file else None
        except OSError as error:
            raise InputError(f"the CA file {ca_file} cannot be read: {error.strerror}") from None
        self.credentials = grpc.ssl_channel_credentials(roots) if tls or ca_file else None
        self.options: list[tuple[str, str | int]] = [*OPTIONS]
        # Or the certificate would be checked against the whole list, as if that were one name.
        if first := re.match(r"ipv[46]:([^,]+),", self.address):
            self.options.append(("grpc.default_authority", first[1]))
        if is_local_destination(_first_host(self.address)):
            self.options.append(("grpc.enable_http_proxy", 0))


def _first_host(address: str) -> str:
    """Of HOST:PORT, or of gRPC's longer forms, such as dns:///HOST:PORT and ipv4:HOST:PORT,..."""
    first = re.sub(r"^(dns|ipv4|ipv6):(//[^/]*/)?", "", address).partition(",")[0]
    return re.sub(r":\d+$", "", first).strip("[]")
