"""The web server. viser is optional, so this is the only module that imports it to run."""

import io
import socket
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.viewer.access import guarding

if TYPE_CHECKING:
    from viser import ViserServer

HOST, PORT, MAX_PORT = "127.0.0.1", 8080, 65000


@contextmanager
def serving(host: str = HOST, port: int = PORT) -> Iterator["ViserServer"]:
    """If the port is taken, the next free one serves. Port 0 takes any."""
    try:
        from viser import ViserServer
    except ImportError as error:
        raise InputError(f"the viewer needs `pip install 'viser>=1.1,<2'`: {error}") from None

    class PrivateServer(ViserServer):
        def request_share_url(self, verbose: bool = True) -> None:
            """viser would let any visitor publish the map through a relay on the internet."""

    _check_host(host)
    with guarding(host) as guarded, redirect_stdout(io.StringIO()):  # its banners
        server = PrivateServer(host, port, "CB-KNN SLAM", verbose=False)
    try:
        if not guarded():
            raise InputError(
                "this version of viser would let any web page read the map; "
                "`pip install 'viser==1.1.*'`"
            )
        server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        server.scene.configure_environment_map(None)  # the page is dim until one has loaded
        yield server
    finally:
        with redirect_stdout(io.StringIO()):
            server.stop()


def address(server: "ViserServer") -> str:
    host = server.get_host()
    return f"http://{f'[{host}]' if ':' in host else host}:{server.get_port()}"


def _check_host(host: str) -> None:
    """viser would wait for ever on an address that is not this machine's."""
    try:
        family, *_, place = socket.getaddrinfo(host, 0)[0]
        socket.create_server(place, family=family).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"the viewer cannot listen on {host!r}: {error}") from None
