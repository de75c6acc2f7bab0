"""Access control: which hosts, sites and tokens may use the service."""

import ipaddress
import secrets
import socket
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from sonoskill.messages import ErrorMessage
from sonoskill_server.settings import Settings, is_loopback

_PROTECTED_PREFIXES = ("/v1/", "/metrics")
_SECURITY_HEADERS = {
    # The reports are single files, with inline styles and images.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:;"
    " style-src 'self' 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'",
    # Over plain HTTP to another machine, a browser sends no Sec-Fetch-Site but still obeys this.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def create_error_response(
    status_code: int, message: str, headers: dict[str, str] | None = None
) -> Response:
    """Return a response whose body is an `ErrorMessage` with `message`."""
    body = ErrorMessage(error=message).model_dump_json()
    return Response(body, status_code, headers, "application/json")


class AccessControlMiddleware:
    """Reject other sites' pages, DNS rebinding and, if a token is set, requests without it.

    The page's own files, `/docs` and `/healthz` hold nothing about a scan. They need no token,
    and a link on another site may open them.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._token = settings.token
        self._is_on_loopback = is_loopback(settings.host)
        local_names = [] if self._is_on_loopback else [settings.host, socket.gethostname()]
        self._allowed_names = {name.lower() for name in (*local_names, *settings.allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_lifespan = scope["type"] == "lifespan"
        error_response = None if is_lifespan else self._check_access(HTTPConnection(scope))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        if error_response is None:
            await self._app(scope, receive, send_with_headers if scope["type"] == "http" else send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)  # Before the handshake, this is a 403.
        else:
            await error_response(scope, receive, send)

    def _check_access(self, connection: HTTPConnection) -> Response | None:
        """Return the error response for `connection`, or None if it is allowed."""
        headers = connection.headers
        host = headers.get("host", "").lower()
        if not self._is_allowed_host(host):
            return create_error_response(403, "unknown Host: add the name to allowed_hosts")
        origin = headers.get("origin")
        if origin is not None and origin.lower().partition("://")[2] != host:
            return create_error_response(403, "pages of another Origin may not use this service")
        is_protected = connection.scope["path"].startswith(_PROTECTED_PREFIXES)
        # An <img> or a <script> sends no Origin.
        is_other_site = headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        if is_other_site and (is_protected or headers.get("sec-fetch-mode") != "navigate"):
            return create_error_response(403, "pages of another site may not use this service")
        if self._token and is_protected:
            bearer_token = headers.get("authorization", "").partition(" ")[2]
            token = bearer_token or connection.query_params.get("token", "")
            if not secrets.compare_digest(token.encode(), self._token.encode()):
                challenge = {"WWW-Authenticate": "Bearer"}
                return create_error_response(401, "the token is missing or wrong", challenge)
        return None

    def _is_allowed_host(self, host: str) -> bool:
        """Return whether the Host header `host` is allowed.

        An IP literal is allowed on a non-loopback listener, because DNS rebinding needs a hostname.
        """
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name in self._allowed_names or is_loopback(name):
                return True
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return not self._is_on_loopback
