"""aiokafka's clients, with our endpoint and our errors."""

from __future__ import annotations

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from itertools import cycle
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import create_conn

from trimtab import Backoff, UsageError, get_logger
from trimtab.eventing.delivery.log import LogUnavailable
from trimtab.kafka.endpoint import Endpoint

SESSION_SECONDS = 6
"""A silent replica loses its partitions after this. Kafka allows no less by default."""
CLOSING_SECONDS = 2

_FAILURES = (errors.KafkaError, OSError)
_REJECTIONS = (errors.SaslAuthenticationFailed, errors.UnsupportedSaslMechanismError, ssl.SSLCertVerificationError)

_logger = get_logger("eventing")


class Clients:
    def __init__(self, endpoint: Endpoint) -> None:
        # Its debug lines hold whole events, and in an outage it repeats each error ten times a second.
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
        self._endpoint = endpoint
        self._servers = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in endpoint.addresses]
        self._options: dict[str, Any] = {
            "client_id": endpoint.client_id,
            "request_timeout_ms": round(endpoint.request_timeout * 1000),
            "security_protocol": endpoint.protocol,
            "ssl_context": endpoint.tls_context({}) if endpoint.uses_tls else None,
            "sasl_mechanism": endpoint.mechanism or "PLAIN",
            "sasl_plain_username": endpoint.username,
            "sasl_plain_password": endpoint.password,
        }

    async def reachable(self) -> None:
        """Waits for a broker to answer. Raises UsageError if the login or the broker's certificate is wrong.

        The clients would not tell the two apart.
        """
        backoff = Backoff(0.2, 5)
        for host, port in cycle(self._endpoint.addresses):
            try:
                (await create_conn(host, port, **self._options)).close()
                return
            except _REJECTIONS as error:
                raise UsageError(f"cannot log in to Kafka at {host}:{port}: {error}") from None
            except _FAILURES as error:
                _logger.warning(
                    "waiting for Kafka", protocol=self._endpoint.protocol, cause=str(self._unavailable(error))
                )
            await backoff.sleep()

    def _unavailable(self, error: BaseException) -> LogUnavailable:
        """A bare KafkaError is raised again, to end the process: with that, a client says that it has given up."""
        if type(error) is errors.KafkaError:
            raise error
        return LogUnavailable(f"Kafka at {self._endpoint}: {str(error) or 'no answer in time'}")

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[None]:
        """For one round of a loop that outlasts any outage."""
        try:
            yield
        except (LogUnavailable, *_FAILURES) as error:
            cause = error if isinstance(error, LogUnavailable) else self._unavailable(error)
            _logger.error("the event log cannot be read", cause=str(cause))
            await asyncio.sleep(1)

    @asynccontextmanager
    async def call(self) -> AsyncIterator[None]:
        """Gives the block a deadline, and turns what the library raises into LogUnavailable."""
        try:
            async with asyncio.timeout(self._endpoint.request_timeout):
                yield
        except _FAILURES as error:
            raise self._unavailable(error) from error

    @asynccontextmanager
    async def admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        admin = AIOKafkaAdminClient(bootstrap_servers=self._servers, **self._options)
        try:
            async with self.call():
                await admin.start()
            yield admin
        finally:
            await admin.close()

    def producer(self, record_bytes: int) -> AbstractAsyncContextManager[AIOKafkaProducer]:
        """Not idempotent: that would retry without end, and delivery is at least once anyway."""
        return self._running(
            AIOKafkaProducer(
                bootstrap_servers=self._servers, acks="all", max_request_size=record_bytes, **self._options
            )
        )

    def consumer(self, *, wait: float, group: str | None = None) -> AbstractAsyncContextManager[AIOKafkaConsumer]:
        """`wait` is how long a broker holds a fetch that finds nothing."""
        # A request to join a group stays open until the session of a dead member is over.
        patience = self._options["request_timeout_ms"] + SESSION_SECONDS * 1000
        return self._running(
            AIOKafkaConsumer(
                bootstrap_servers=self._servers,
                group_id=group,
                enable_auto_commit=False,
                auto_offset_reset="earliest",
                fetch_max_wait_ms=round(wait * 1000),
                fetch_max_bytes=4 * 2**20,
                session_timeout_ms=SESSION_SECONDS * 1000,
                heartbeat_interval_ms=500,
                **self._options | {"request_timeout_ms": patience},
            )
        )

    @asynccontextmanager
    async def _running(self, client: Any) -> AsyncIterator[Any]:
        try:
            async with self.call():
                await client.start()
            yield client
        finally:
            # In a task, since a consumer that is stopped right after its start raises CancelledError.
            stopping = asyncio.ensure_future(client.stop())
            await asyncio.wait([stopping], timeout=CLOSING_SECONDS)
            stopping.cancel()
            await asyncio.gather(stopping, return_exceptions=True)
