"""Opening HTTP listeners: on loopback outside a cluster, unless told otherwise."""

from __future__ import annotations

import logging
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from trimtab.kube.errors import UsageError

Responder = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

SHUTDOWN_SECONDS = 2


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp would log what it cannot parse, which may be a credential or part of a body. The sender is told."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError))


_server_log = logging.getLogger("aiohttp.server.trimtab")
_server_log.addFilter(_is_our_fault)


def bind_address(address: str, in_cluster: bool) -> tuple[str | None, int]:
    """Reads `host:port`. With no host it is every interface in a cluster (None), and loopback outside one."""
    host, colon, port = address.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise UsageError(f"{address!r} is not an address to listen on: expected host:port or :port")
    return host.strip("[]") or (None if in_cluster else "127.0.0.1"), int(port)


@asynccontextmanager
async def listening(
    purpose: str, respond: Responder, host: str | None, port: int, tls: ssl.SSLContext | None = None, **options: Any
) -> AsyncIterator[int]:
    """Serves during the block, and yields the port. Requests under way get a moment to finish.

    `options` are those of aiohttp's server, such as `max_field_size`.
    """
    server = web.Server(respond, access_log=None, logger=_server_log, **options)
    runner = web.ServerRunner(server, shutdown_timeout=SHUTDOWN_SECONDS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls, backlog=4096).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise UsageError(f"cannot listen for {purpose} on {host or ''}:{port}: {cause}") from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
