import asyncio
import socket
import ssl
import time
from contextlib import suppress

import uvloop

from trimtab.runtime.process import report_loop_error


def test_a_connection_cancelled_during_its_handshake_is_no_error_but_a_failed_callback_is(plane, caplog):
    async def cancel_after(turns):
        loop, trust = asyncio.get_running_loop(), ssl.create_default_context(cafile=plane.ca)
        with socket.create_connection(("127.0.0.1", plane.port)) as wire:
            connect = loop.create_connection(asyncio.Protocol, sock=wire, ssl=trust, server_hostname="localhost")
            connecting = asyncio.create_task(connect)
            for _ in range(turns):
                await asyncio.sleep(0)
            time.sleep(0.2)  # noqa: ASYNC251 (the server's answer has to be there when the loop goes on)
            connecting.cancel()
            with suppress(asyncio.CancelledError):
                (await connecting)[0].abort()
            await asyncio.sleep(0.01)

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(report_loop_error)
        loop.call_soon(int, "no number")
        for turns in (1, 2, 3):
            await cancel_after(turns)

    uvloop.run(main())
    assert [record.exc_info[0] for record in caplog.records if record.name == "asyncio"] == [ValueError]
