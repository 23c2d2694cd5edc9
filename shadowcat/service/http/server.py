"""Running an application on uvicorn."""

import ctypes
import gc
import platform
import signal
import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits

from shadowcat.errors import InputError

_M_ARENA_MAX = -8
_BACKLOG = 4096
_GRACE = 20
"""Seconds that requests under way have to finish, once the server is told to stop."""


def share_one_heap() -> None:
    """Call before any thread starts.

    glibc gives each thread a heap of its own, so the room that a cached session leaves in one is
    of no use to the next thread, and the process creeps past its cache.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise InputError(
            f"the server cannot listen on {host}, port {port} ({error.strerror})",
            "choose another --host or --port",
        ) from None
    # Connections inherit this. Without it a reply's body waits 40 ms for its headers to be
    # acknowledged: uvloop would set it, but asyncio skips sockets made with protocol 0.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(
    app: ASGIApp, listener: socket.socket, ready: Callable[[], None], access_log: bool = False
) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests under way and return."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=access_log,
        server_header=False,
        ws="none",
        proxy_headers=False,
        backlog=_BACKLOG,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_GRACE,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again when it has stopped, which must not kill the process.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, server.handle_exit)
    gc.freeze()  # A full collection would otherwise walk every imported module, and stall replies.
    with threadpool_limits(1):
        ready()
        server.run([listener])
