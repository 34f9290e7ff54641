"""Who may see the pages, and the headers that every answer carries."""

import base64

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response

from evenhand._core.addresses import names_loopback
from evenhand_server.gateway.listener import Listener


def refusal(listener: Listener, headers: Headers) -> Response | None:
    """The response that refuses a visitor, or None if the visitor may see the pages."""
    if listener.tokens.are_required:
        bearer = _as_bearer(headers.get("authorization", ""))
        if listener.tokens.holder([("authorization", bearer)]):
            return None
        # A Basic challenge would make the browser prompt at every poll. The page asks once instead.
        scheme = "Bearer" if "x-evenhand-poll" in headers else "Basic"
        return PlainTextResponse(
            "Sign in with any user name, and one of the gateway's tokens as the password.",
            401,
            {"WWW-Authenticate": f'{scheme} realm="Evenhand: the password is a token"'},
        )
    # Against DNS rebinding: any site could point its own name at 127.0.0.1 and read these pages.
    if listener.allow_unauthenticated or names_loopback(headers.get("host", "")):
        return None
    return PlainTextResponse("Without a token, the pages answer only as localhost.", 403)


def _as_bearer(authorization: str) -> str:
    """Turns Basic credentials, in which a browser sends the token as the password, into Bearer."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() != "basic":
        return authorization
    try:
        return f"Bearer {base64.b64decode(credentials).decode().partition(':')[2]}"
    except ValueError:
        return ""


def safety_headers(policy: str) -> dict[str, str]:
    return {
        "Content-Security-Policy": f"{policy}; frame-ancestors 'none'",
        "Cache-Control": "no-store",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }
