"""Tells the addresses of this computer from those of others."""

import ipaddress
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    """Whether a host's name or IP address can only mean this computer."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def names_loopback(header: str) -> bool:
    """Whether the Host header of a request can only mean this computer."""
    try:
        return is_loopback(urlsplit(f"//{header}").hostname or "")
    except ValueError:
        return False


def is_local_destination(host: str) -> bool:
    """Whether a connection to `host` stays on this computer, and so must not go to a proxy."""
    return is_loopback(host) or host in ("0.0.0.0", "::") or host.lower().endswith(".localhost")
