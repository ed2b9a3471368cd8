"""kafka-python's connections, which bring TLS, SASL and version negotiation, as asyncio sees them.

Any broker serves the admin calls or forwards them to the controller. So a connection goes straight to a bootstrap
address and reads no metadata, which also works through a forwarded port.
"""

from __future__ import annotations

import asyncio
import logging
import random
import socket
import ssl
import time
from collections.abc import Callable
from concurrent.futures import Future
from itertools import cycle
from typing import Any

from kafka import errors
from kafka.net.connection import KafkaConnection
from kafka.net.inet import create_connection
from kafka.net.selector import NetworkSelector
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport

from trimtab.kafka.endpoint import Endpoint
from trimtab.kafka_users.errors import KafkaUnavailable

MAX_RESPONSE_BYTES = 256 * 2**20
_SOCKET_OPTIONS = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1), (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
_SCRAM_ESCAPES = str.maketrans({"=": "=3D", ",": "=2C"})


class Network:
    """The thread on which kafka-python runs its own event loop."""

    def __init__(self, endpoint: Endpoint) -> None:
        # Its debug lines hold whole requests, salted passwords included, and its errors reach us as exceptions.
        logging.getLogger("kafka").setLevel(logging.CRITICAL)
        self.endpoint = endpoint
        self.tls: ssl.SSLContext | None = None
        self.loop = NetworkSelector(client_id=endpoint.client_id, slow_task_threshold_secs=0)
        self.loop.start()
        self._channels: list[Channel] = []

    def channel(self) -> Channel:
        self._channels.append(Channel(self))
        return self._channels[-1]

    def close(self) -> None:
        for channel in self._channels:
            self.loop.run(channel.disconnect)
        self.loop.close()


class Channel:
    """One connection, made when needed. A broker serves a connection one request at a time, and so does this."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._endpoint = network.endpoint
        self._addresses = cycle(random.sample(self._endpoint.addresses, len(self._endpoint.addresses)))
        self._connection: Any = None
        self._turn = asyncio.Lock()

    async def send(self, request: Callable[[], Any]) -> Any:
        """The raw response to a request that is safe to repeat. Raises `KafkaUnavailable`."""
        async with self._turn:
            deadline, pause = time.monotonic() + self._endpoint.call_timeout, 0.05
            while True:
                try:
                    return await self._attempt(request)
                # The library raises ValueError for a SCRAM answer that it cannot verify.
                except (errors.KafkaError, OSError, ValueError) as error:
                    rejected = isinstance(
                        error, errors.SaslAuthenticationFailedError | errors.UnsupportedSaslMechanismError
                    )
                    if rejected or time.monotonic() + pause > deadline:
                        problem = "rejects the operator's login" if rejected else "is not reachable"
                        # A broker hangs up right after it refuses a login, and the refusal can get lost in that.
                        if not rejected and self._endpoint.username and "disconnected" in str(error):
                            problem = "hangs up, as it does when it rejects the operator's login"
                        raise KafkaUnavailable(f"Kafka at {self._endpoint} {problem}: {error}") from None
                await asyncio.sleep(pause)
                pause = min(pause * 2, 1)

    async def _attempt(self, request: Callable[[], Any]) -> Any:
        answer: Future[Any] = Future()
        # A running future cannot be cancelled, so the other thread may always settle it.
        answer.set_running_or_notify_cancel()
        exchange = self._network.loop.call_soon_with_future(self._exchange, request)
        exchange.add_callback(answer.set_result).add_errback(answer.set_exception)
        return await asyncio.wrap_future(answer)

    # The rest runs on the network's thread.

    def disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection and not connection.closed:
            connection.close()

    async def _exchange(self, request: Callable[[], Any]) -> Any:
        try:
            if self._connection is None or self._connection.closed:
                await self._connect(*next(self._addresses))
            return await self._connection.send_request(request())
        except Exception:
            self.disconnect()
            raise

    async def _connect(self, host: str, port: int) -> None:
        loop, endpoint = self._network.loop, self._endpoint
        deadline = time.monotonic() + endpoint.request_timeout
        wire = await create_connection(loop, host, port, _SOCKET_OPTIONS, timeout_at=deadline)
        if endpoint.uses_tls:
            transport = await self._secured(wire, host, deadline)
        else:
            transport = KafkaTCPTransport(loop, wire, host=host)
        is_scram = (endpoint.mechanism or "").startswith("SCRAM")
        self._connection = KafkaConnection(
            loop,
            client_id=endpoint.client_id,
            request_timeout_ms=endpoint.request_timeout * 1000,
            receive_message_max_bytes=MAX_RESPONSE_BYTES,
            security_protocol=endpoint.protocol,
            sasl_mechanism=endpoint.mechanism,
            # The library leaves out the escaping that SCRAM asks for.
            sasl_plain_username=endpoint.username.translate(_SCRAM_ESCAPES if is_scram else {}),
            sasl_plain_password=endpoint.password,
        )
        self._connection.connection_made(transport)
        await self._connection.initialize(deadline)
        await self._connection

    async def _secured(self, wire: socket.socket, host: str, deadline: float) -> Any:
        loop = self._network.loop
        # The library's handshake has no timeout, but it ends with an error when the socket does.
        with wire.dup() as handle:
            transport = KafkaSSLTransport(loop, wire, host=host, ssl_context=self._network.tls)
            timer = loop.call_at(deadline, lambda: handle.shutdown(socket.SHUT_RDWR))
            try:
                await transport.handshake()
            except OSError:
                transport.abort()
                raise
            finally:
                loop.cancel(timer)
        return transport
