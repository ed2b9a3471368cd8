"""Ports on loopback."""

import itertools
import secrets
import socket
import ssl
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path

from trimtab.kube.errors import UsageError

# Below the range from which the system hands out ports, so that it gives none away before our server binds it.
_PORTS = range(12000, 32000)
# Each process starts elsewhere and takes long strides, so that two seldom consider the same port at once.
_strides = itertools.count(secrets.randbelow(len(_PORTS)), 7919)


def free_port(preferred: int = 0) -> int:
    """The preferred port if nobody has it, else one that this process has not been given before."""
    candidates = (_PORTS[next(_strides) % len(_PORTS)] for _ in _PORTS)
    for port in itertools.chain([preferred] if preferred else [], candidates):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise UsageError("cannot listen on any port of 127.0.0.1")


def fetch(port: int, path: str, ca: Path | None = None) -> str | None:
    """The page, if a server answers with success. With `ca`, over TLS."""
    try:
        if ca:
            trust = ssl.create_default_context(cafile=ca)
            connection: HTTPConnection = HTTPSConnection("127.0.0.1", port, timeout=5, context=trust)
        else:
            connection = HTTPConnection("127.0.0.1", port, timeout=5)
        with closing(connection):
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else None
    except (OSError, HTTPException):
        return None
