"""One HTTP/1.1 connection that carries one request at a time. llhttp, through httptools, reads the answers."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import cast

import httptools
import msgspec

ERROR_BODY_BYTES = 768
"""What fits the 1024 characters of `knativeerrordata`."""
HEAD_BYTES = 256 * 2**10
RECORD_BYTES = 16 * 2**10
"""Of TLS, where each piece that is written costs at least one record."""


class Answer(msgspec.Struct, frozen=True, gc=False):
    code: int | None
    """None if no answer came. The body then says why."""
    body: bytes = b""
    raw_headers: Sequence[tuple[bytes, bytes]] = ()
    cut: bool = False
    """The body was longer than what was read."""

    @classmethod
    def none(cls, cause: object) -> Answer:
        return cls(None, f"no answer: {cause}".encode()[:ERROR_BODY_BYTES])

    @property
    def accepted(self) -> bool:
        return self.code is not None and 200 <= self.code < 300

    def headers(self) -> dict[str, str]:
        return {
            name.decode().lower(): value.strip().decode(errors="surrogateescape") for name, value in self.raw_headers
        }

    def __str__(self) -> str:
        return self.body.decode(errors="replace") if self.code is None else f"answered {self.code}"


class Connection(asyncio.Protocol):
    def __init__(self, reply_bytes: int) -> None:
        self.open = True
        self._reply_bytes = reply_bytes
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[Answer] | None = None
        self._reset()

    async def request(self, head: bytes, body: bytes, timeout: float) -> Answer:
        answer: asyncio.Future[Answer] = self._loop.create_future()
        self._answer = answer
        timer = self._loop.call_later(timeout, self._fail, "the timeout passed")
        try:
            if self.open:
                self._transport.writelines((head + body,) if len(body) < RECORD_BYTES else (head, body))
            else:
                self._fail("the connection was closed")
            return await answer
        except asyncio.CancelledError:
            self.close()
            raise
        finally:
            timer.cancel()

    def close(self) -> None:
        self.open = False
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        framed = any(name.lower() in (b"content-length", b"transfer-encoding") for name, _ in self._headers)
        if self._code >= 200 and not framed and not error:  # such a body ends with the connection
            self._finish(reusable=False)
        else:
            self._fail(error or "the connection was closed")

    def data_received(self, data: bytes) -> None:
        if self._answer is None:
            return self.close()
        self._received += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            return self._fail("what came is not HTTP")
        if self._received > HEAD_BYTES + (2 * self._reply_bytes if self._code else 0):
            self._fail("the headers are too long")
        return None

    def on_message_begin(self) -> None:
        if self._answer is None:  # a second answer to one request must not pass for the next request's
            self.close()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        self._code = self._parser.get_status_code()

    def on_body(self, chunk: bytes) -> None:
        self._body += chunk
        if len(self._body) > (limit := self._reply_bytes if self._code < 300 else ERROR_BODY_BYTES):
            del self._body[limit:]
            self._finish(reusable=False, cut=True)

    def on_message_complete(self) -> None:
        if self._code < 200:
            self._headers.clear()
        else:
            self._finish(reusable=self._parser.should_keep_alive() and not self._transport.get_write_buffer_size())

    def _finish(self, reusable: bool, cut: bool = False) -> None:
        self._resolve(Answer(self._code, bytes(self._body), self._headers, cut))
        if not reusable:
            self.close()

    def _fail(self, cause: object) -> None:
        self._resolve(Answer.none(cause))
        self.close()

    def _resolve(self, answer: Answer) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_result(answer)
        self._answer = None
        self._reset()

    def _reset(self) -> None:
        self._code = self._received = 0
        self._headers: list[tuple[bytes, bytes]] = []
        self._body = bytearray()
