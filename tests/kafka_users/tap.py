"""A TCP proxy in front of a plaintext listener that counts what is written to Kafka, and can fail."""

import asyncio
from collections import Counter
from contextlib import suppress

from kafka.protocol import admin

from trimtab.local.ports import free_port

_WRITES = {
    request.API_KEY: (request, what, fields)
    for request, what, fields in (
        (admin.CreateAclsRequest, "acls", ["creations"]),
        (admin.DeleteAclsRequest, "acls", ["filters"]),
        (admin.AlterClientQuotasRequest, "quotas", ["entries"]),
        (admin.AlterUserScramCredentialsRequest, "scram", ["deletions", "upsertions"]),
    )
}


class Tap:
    def __init__(self, upstream):
        self._host, _, self._upstream_port = upstream.partition(":")
        self._port = free_port()
        self._writers = []
        self.address = f"127.0.0.1:{self._port}"
        self.items = Counter()
        self.requests = Counter()
        self.silent = False

    async def open(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self._port)

    def close(self):
        """Drops every connection, and refuses new ones until it is opened again."""
        self._server.close()
        while self._writers:
            self._writers.pop().close()

    async def _serve(self, from_client, to_client):
        from_broker, to_broker = await asyncio.open_connection(self._host, int(self._upstream_port))
        self._writers += [to_client, to_broker]
        await asyncio.gather(self._relay(from_client, to_broker, self._count), self._relay(from_broker, to_client))

    async def _relay(self, reader, writer, inspect=None):
        with suppress(OSError, asyncio.IncompleteReadError):
            while True:
                size = await reader.readexactly(4)
                frame = await reader.readexactly(int.from_bytes(size))
                if not self.silent:
                    if inspect:
                        inspect(frame)
                    writer.write(size + frame)
        writer.close()

    def _count(self, frame):
        if write := _WRITES.get(int.from_bytes(frame[:2])):
            kind, what, fields = write
            request = kind.decode(frame, version=int.from_bytes(frame[2:4]), header=True)
            self.requests[what] += 1
            self.items[what] += sum(len(getattr(request, field)) for field in fields)
