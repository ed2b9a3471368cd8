import asyncio

from trimtab import listening


async def test_a_request_that_cannot_be_parsed_is_not_logged_but_a_crash_is(caplog):
    async def crash(request):
        raise RuntimeError("our own fault")

    async def status(port, header):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"GET / HTTP/1.1\r\nHost: a\r\n%s\r\n\r\n" % header)
        line = await reader.readline()
        writer.close()
        return int(line.split()[1])

    async with listening("a test", crash, "127.0.0.1", 0) as port:
        assert await status(port, b"Authorization: Bearer s3cret\0") == 400
        assert await status(port, b"Accept: */*") == 500
    assert "s3cret" not in caplog.text
    assert "our own fault" in caplog.text
