"""Who may connect: the viewer's own page, and no other page that is open in the same browser."""

import ipaddress
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

_LOCAL_DOMAINS = (".local", ".localdomain", ".lan", ".home", ".home.arpa", ".internal")
"""Nobody can register a name in these on the internet."""


def refusal(listening_on: str, host: str, origin: str | None) -> str | None:
    """Why a request with these Host and Origin headers is refused, if it is.

    Ports are compared only between the two headers, since a tunnel gives the page another one.
    A browser always sends a websocket's Origin; a program without one could send any.
    """
    if not _is_our_name(host, listening_on):
        return "The viewer does not answer to this name. Open it by its IP address."
    if origin is not None and origin.lower().partition("://")[2] != host.lower():
        return "Only the viewer's own page may connect."
    return None


def _is_our_name(host: str, listening_on: str) -> bool:
    """A web site can point its own name at this machine, and would then pass for our page."""
    try:
        name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
    except ValueError:
        return False
    if _address(name) or name in ("localhost", listening_on.lower()):
        return True
    address = _address(listening_on)
    if not name or listening_on == "localhost" or (address and address.is_loopback):
        return False
    return "." not in name or name.endswith(_LOCAL_DOMAINS) or name == socket.gethostname().lower()


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


@contextmanager
def guarding(listening_on: str) -> Iterator[Callable[[], bool]]:
    """Put the check before any websocket server that starts meanwhile, and say whether one did.

    viser has no setting for this, and gives no access to the server that it starts.
    """
    from websockets.asyncio import server

    unguarded, started = server.serve, []

    def serve(*arguments: Any, process_request: Any = None, **options: Any) -> Any:
        def check(connection: Any, request: Any) -> Any:
            headers = request.headers
            if why := refusal(listening_on, headers.get("Host", ""), headers.get("Origin")):
                return connection.respond(HTTPStatus.FORBIDDEN, f"{why}\n")
            if "?" in request.path:
                # A query can tell viser's page to take its scene, and scripts, from another server.
                response = connection.respond(HTTPStatus.FOUND, "")
                response.headers["Location"] = "./"
                return response
            return process_request(connection, request) if process_request else None

        started.append(True)
        return unguarded(*arguments, process_request=check, **options)

    vars(server)["serve"] = serve
    try:
        yield lambda: bool(started)
    finally:
        vars(server)["serve"] = unguarded
