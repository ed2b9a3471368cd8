"""Ports on loopback."""

import socket
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path


def free_port(preferred: int = 0) -> int:
    """The preferred port if nobody has it, else another."""
    try:
        with socket.create_server(("127.0.0.1", preferred)) as probe:
            port: int = probe.getsockname()[1]
            return port
    except OSError:
        if not preferred:
            raise
        return free_port()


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
