"""Serving the dashboard on the loopback interface, to browsers that have its token."""

import logging
import os
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlencode

from flask import Flask, Response, redirect, request
from werkzeug.serving import make_server

from narxsweep.dashboard.app import create_app
from narxsweep.dashboard.source import Source
from narxsweep.datasets.download import OFFLINE_VARIABLE
from narxsweep.errors import NarxsweepError
from narxsweep.sweep.storage.location import Location

HOST, DEFAULT_PORT = "127.0.0.1", 8050
# Dash and Plotly need inline scripts and `eval`. The policy's purpose is that nothing is loaded from another origin.
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def serve_dashboard(directory: Location, port: int | None, on_ready: Callable[[str], object]) -> None:
    """Serve until interrupted. `on_ready` receives the URL with the token."""
    os.environ[OFFLINE_VARIABLE] = "1"
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # its request log would print the token
    source, token = Source(directory), secrets.token_urlsafe(24)
    with _listen(port) as listener:
        threading.Thread(target=source.preload, daemon=True).start()
        server, port = create_app(source).server, listener.getsockname()[1]
        require_token(server, token, f"narxsweep-{port}")
        on_ready(f"http://{HOST}:{port}/?token={token}")
        make_server(HOST, port, server, threaded=True, fd=listener.fileno()).serve_forever()


def require_token(server: Flask, token: str, cookie_name: str) -> None:
    """Refuse any request without `token`. It moves from the URL into a cookie, so that no bookmark holds it."""

    def check_token() -> object:
        given = request.args.get("token") or request.cookies.get(cookie_name, "")
        if not secrets.compare_digest(given.encode(), token.encode()):
            message = "Open the address that `narxsweep dashboard` printed. After that, bookmarks work too."
            return Response(message, 403, mimetype="text/plain")
        if "token" not in request.args:
            return None
        response = redirect("/?" + urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"]))
        response.set_cookie(cookie_name, token, httponly=True, samesite="Lax")
        return response

    def add_headers(response: Response) -> Response:
        response.headers.update(_SECURITY_HEADERS)
        return response

    server.before_request_funcs.setdefault(None, []).insert(0, check_token)  # type: ignore[arg-type]
    server.after_request(add_headers)


def _listen(port: int | None) -> socket.socket:
    if port is None:
        with suppress(OSError):
            return socket.create_server((HOST, DEFAULT_PORT))
    try:
        return socket.create_server((HOST, port or 0))
    except OSError as error:
        raise NarxsweepError(f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}.") from None
