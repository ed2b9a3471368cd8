"""A producer and a subscriber that cost far less than the broker between them."""

from __future__ import annotations

import asyncio
import itertools
import json
import re
import ssl
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import cast
from urllib.parse import urlsplit

from benchmarks.harness import Figures, percentiles

CONNECTIONS = 64
MOST_OWED = 2000
MOST_OWED_BYTES = 128 * 2**20
KILOBYTE = json.dumps({"padding": "x" * 1009}).encode()
LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
EVENT_ID = re.compile(rb"bench-(\d+)")

event_numbers = itertools.count()


class Messages(asyncio.Protocol):
    """Just enough HTTP/1.1 to find the head of each message; a full library would cost as much as the subject."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.buffer = bytearray()
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        while (head := self.buffer.find(b"\r\n\r\n")) >= 0:
            end = head + 4
            if length := LENGTH.search(self.buffer, 0, head):
                end += int(length[1])
            elif b"chunked" in self.buffer[:head]:
                if (last := self.buffer.find(b"\r\n0\r\n\r\n", head)) < 0:
                    return
                end = last + 7
            if len(self.buffer) < end:
                return
            message = bytes(self.buffer[:head])
            del self.buffer[:end]
            self.message_received(message)

    def message_received(self, message: bytes) -> None:
        raise NotImplementedError


@dataclass
class Sink:
    """A subscriber that notes which event arrived when."""

    delay: float = 0
    failing: bool = False
    arrivals: list[tuple[int, float]] = field(default_factory=list)

    async def listen(self, tls: ssl.SSLContext | None = None) -> str:
        self.server = await asyncio.get_running_loop().create_server(
            lambda: SinkConnection(self), "127.0.0.1", 0, backlog=4096, ssl=tls
        )
        return f"{'https' if tls else 'http'}://127.0.0.1:{self.server.sockets[0].getsockname()[1]}/"

    async def await_arrivals(self, count: int, stall: float = 10) -> None:
        """Returns at `count` arrivals, or when none has come for `stall` seconds."""
        started = time.monotonic()
        while len(self.arrivals) < count:
            if time.monotonic() - max(started, self.arrivals[-1][1] if self.arrivals else 0) > stall:
                return
            await asyncio.sleep(0.02)


class SinkConnection(Messages):
    def __init__(self, sink: Sink) -> None:
        self.sink = sink

    def message_received(self, message: bytes) -> None:
        if self.sink.failing:
            self.transport.write(b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n")
            return
        if found := EVENT_ID.search(message):
            self.sink.arrivals.append((int(found[1]), time.monotonic()))
        if self.sink.delay:
            asyncio.get_running_loop().call_later(self.sink.delay, self.accept)
        else:
            self.accept()

    def accept(self) -> None:
        if not self.transport.is_closing():
            self.transport.write(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")


class Producer(Messages):
    """One connection to a Broker, with one event in flight at a time."""

    answer: asyncio.Future[bool] | None = None

    def __init__(self, host: str, path: str, data: bytes, token: str) -> None:
        self.data = data
        proof = f"Authorization: Bearer {token}\r\n" if token else ""
        self.head = (
            f"POST {path} HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/json\r\nContent-Length: {len(data)}\r\n"
            f"{proof}ce-specversion: 1.0\r\nce-source: /load\r\nce-type: wanted\r\nce-id: bench-"
        ).encode()

    @classmethod
    async def connect(
        cls, url: str, data: bytes = KILOBYTE, token: str = "", tls: ssl.SSLContext | None = None
    ) -> Producer:
        parts = urlsplit(url)
        loop = asyncio.get_running_loop()
        host, port = parts.hostname or "", parts.port or 80
        return (await loop.create_connection(lambda: cls(parts.netloc, parts.path, data, token), host, port, ssl=tls))[
            1
        ]

    def send(self, number: int) -> asyncio.Future[bool]:
        """Resolves to whether the Broker acknowledged the event."""
        self.answer = asyncio.get_running_loop().create_future()
        if self.transport.is_closing():
            self.answer.set_result(False)
        else:
            self.transport.write(b"%b%d\r\n\r\n%b" % (self.head, number, self.data))
        return self.answer

    def message_received(self, message: bytes) -> None:
        if self.answer and not self.answer.done():
            self.answer.set_result(message[9:10] == b"2")

    def connection_lost(self, _: Exception | None) -> None:
        self.message_received(b"")


async def saturate(
    url: str,
    sink: Sink,
    copies: int,
    seconds: float,
    data: bytes = KILOBYTE,
    token: str = "",
    tls: ssl.SSLContext | None = None,
) -> Figures:
    """Sends flat out while few deliveries are owed, and counts deliveries, not acknowledgements."""
    sink.arrivals.clear()
    most_owed = min(MOST_OWED, MOST_OWED_BYTES // len(data))
    outcomes: Counter[bool] = Counter()
    producers = [await Producer.connect(url, data, token, tls) for _ in range(CONNECTIONS)]
    started = time.monotonic()

    async def produce(producer: Producer) -> None:
        while time.monotonic() < started + seconds and not producer.transport.is_closing():
            if outcomes[True] * copies - len(sink.arrivals) >= most_owed:
                await asyncio.sleep(0.02)
            else:
                acknowledged = await producer.send(next(event_numbers))
                outcomes[acknowledged] += 1
        producer.transport.close()

    await asyncio.wait_for(asyncio.gather(*map(produce, producers)), seconds + 60)
    await sink.await_arrivals(outcomes[True] * copies)
    elapsed = max(seconds, sink.arrivals[-1][1] - started if sink.arrivals else 0)
    return {
        "delivered_per_s": len(sink.arrivals) / elapsed,
        "refused": outcomes[False],
        "missing": max(0, outcomes[True] * copies - len(sink.arrivals)),
    }


async def pace(url: str, sink: Sink, copies: int, seconds: float, rate: int) -> Figures:
    """Sends on a schedule that never waits for an answer, opening connections as it needs them."""
    sink.arrivals.clear()
    idle: list[Producer] = []
    sent: dict[int, float] = {}

    async def send() -> None:
        number = next(event_numbers)
        sent[number] = time.monotonic()
        producer = idle.pop() if idle else await Producer.connect(url)
        await producer.send(number)
        idle.append(producer)

    started = time.monotonic()
    async with asyncio.timeout(seconds + 60), asyncio.TaskGroup() as group:
        for index in range(int(seconds * rate)):
            await asyncio.sleep(started + index / rate - time.monotonic())
            group.create_task(send())
    await sink.await_arrivals(len(sent) * copies)
    for producer in idle:
        producer.transport.close()
    return percentiles(at - sent[number] for number, at in sink.arrivals if number in sent)
