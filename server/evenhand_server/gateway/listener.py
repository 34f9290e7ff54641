"""Where the gateway listens, and who may call it."""

import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

from evenhand._core.addresses import is_loopback
from evenhand._core.errors import InputError, ServiceError
from evenhand_server.gateway.auth import RequireToken
from evenhand_server.gateway.tokens import Tokens
from evenhand_server.runtime import split_address


@dataclass(frozen=True)
class Listener:
    address: str
    tokens: Tokens
    allow_unauthenticated: bool
    tls_cert: Path | None
    tls_key: Path | None
    # The flag that gave the address.
    option: str = "--listen"

    def __post_init__(self) -> None:
        host, _ = split_address(self.option, self.address)
        if not (is_loopback(host) or self.tokens.are_required or self.allow_unauthenticated):
            raise InputError(
                f"listening on {self.address} would let in anyone who can reach it; set "
                "EVENHAND_TOKEN, or pass --allow-unauthenticated"
            )
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError("--tls-cert and --tls-key go together; give both")
        self.tls_context()

    def tls_context(self) -> ssl.SSLContext | None:
        if self.tls_cert is None:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.tls_cert, self.tls_key, password="")
        except OSError:
            raise InputError(
                f"{self.tls_cert} and {self.tls_key} must be a PEM certificate and its "
                "unencrypted key"
            ) from None
        return context

    def bind(self) -> tuple[grpc.aio.Server, str]:
        """The server, and its address with any port 0 filled in."""
        server = grpc.aio.server(
            interceptors=[RequireToken(self.tokens)] if self.tokens.are_required else [],
            options=[
                ("grpc.so_reuseport", 0),  # Or a second server silently binds a busy port.
                ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
                ("grpc.keepalive_time_ms", 30_000),
                # A fixed window bounds what a fast uploader can pile up in this process.
                ("grpc.http2.bdp_probe", 0),
                ("grpc.http2.lookahead_bytes", 4 << 20),
                ("grpc.http2.max_frame_size", 1 << 20),
            ],
        )
        try:
            if self.tls_cert and self.tls_key:
                pair = (self.tls_key.read_bytes(), self.tls_cert.read_bytes())
                port = server.add_secure_port(self.address, grpc.ssl_server_credentials([pair]))
            else:
                port = server.add_insecure_port(self.address)
        except RuntimeError:
            raise ServiceError(
                f"cannot listen on {self.address}; if it is in use, choose another with --listen"
            ) from None
        return server, f"{self.address.rpartition(':')[0]}:{port}"
