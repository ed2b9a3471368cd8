"""The HTTP client against servers that answer in every way that HTTP allows, and some that it does not."""

import asyncio
import re
import socket
import ssl
import threading
from contextlib import AsyncExitStack, closing, suppress

import pytest

from trimtab import serving_context
from trimtab.eventing.delivery.sender import Sender, Target
from trimtab.runtime.certificates import Authority, _issue, _subject, issue_serving_certificate
from trimtab.testing import eventually

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"
HANG_UP = None


class Server:
    """Answers every request with the same pieces."""

    def __init__(self, pieces):
        self.pieces, self.requests, self.writers = pieces, [], []

    async def serve(self, reader, writer):
        self.writers.append(writer)
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                self.requests.append(head + await reader.readexactly(int(re.search(rb"Length: (\d+)", head)[1])))
                for piece in self.pieces:
                    if piece is HANG_UP:
                        return
                    writer.write(piece)
                    await writer.drain()
                    await asyncio.sleep(0.002)


@pytest.fixture
async def sender():
    with closing(Sender(reply_bytes=1000)) as sender:
        yield sender


@pytest.fixture
async def serve():
    async with AsyncExitStack() as stack:

        async def start(*pieces, tls=None):
            server = Server(pieces)
            listener = await asyncio.start_server(server.serve, "127.0.0.1", 0, ssl=tls)
            stack.callback(listener.close)
            server.port = listener.sockets[0].getsockname()[1]
            server.target = Target(f"http://127.0.0.1:{server.port}")
            return server

        yield start


@pytest.mark.parametrize(
    ("pieces", "code", "body", "connections"),
    [
        ([OK], 200, b"hi", 1),
        ([bytes([byte]) for byte in OK], 200, b"hi", 1),
        ([b"HTTP/1.1 204 No Content\r\n\r\n"], 204, b"", 1),
        ([b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nh\r\n", b"1\r\ni\r\n0\r\n\r\n"], 200, b"hi", 1),
        ([b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 103 Hints\r\nLink: x\r\n\r\n" + OK], 200, b"hi", 1),
        ([b"HTTP/1.0 200 OK\r\n\r\nh", b"i", HANG_UP], 200, b"hi", 2),
        ([OK.replace(b"OK", b"OK\r\nConnection: close")], 200, b"hi", 2),
        ([OK + b"HTTP/1.1 500 Second"], 200, b"hi", 2),
        ([b"HTTP/1.1 200 OK\r\nContent-Length: 99999999\r\n\r\n" + b"x" * 1001], 200, b"x" * 1000, 2),
        ([b"HTTP/1.1 500 No\r\n\r\n" + b"x" * 900], 500, b"x" * 768, 2),
        ([HANG_UP], None, b"no answer: the connection was closed", 2),
        ([OK[:-1], HANG_UP], None, b"no answer: the connection was closed", 2),
        ([b"SSH-2.0-OpenSSH\r\n"], None, b"no answer: what came is not HTTP", 2),
        ([b"HTTP/1.1 200 OK\r\nX: " + b"x" * 600000], None, b"no answer: the headers are too long", 2),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
async def test_answers(sender, serve, pieces, code, body, connections):
    server = await serve(*pieces)
    for _ in range(2):
        answer = await sender.post(server.target, {"a": "b"}, b"data", 60)
        assert (answer.code, answer.body) == (code, body)
    assert (len(server.requests), len(server.writers)) == (2, connections)


async def test_a_late_answer_is_not_taken_for_the_next(sender, serve):
    server = await serve()
    assert b"timeout" in (await sender.post(server.target, {"a": "b"}, b"", 0.2)).body
    await eventually(lambda: server.writers[0].is_closing())


async def test_a_connection_that_the_server_closed_is_not_used_again(sender, serve):
    server = await serve(OK)
    await sender.post(server.target, {"a": "b"}, b"", 60)
    server.writers[0].close()
    await eventually(lambda: not any(each.open for idle in sender._idle.values() for _, each in idle))
    assert (await sender.post(server.target, {"a": "b"}, b"", 60)).code == 200


async def test_idle_connections_are_closed(sender, serve, monkeypatch):
    monkeypatch.setattr("trimtab.eventing.delivery.sender.IDLE_SECONDS", 0)
    server = await serve(OK)
    await sender.post(server.target, {"a": "b"}, b"", 60)
    await eventually(lambda: server.writers[0].is_closing())


async def test_a_url_stays_a_url(sender, serve):
    server = await serve(OK)
    await sender.post(
        Target(f"http://me:p%40ss@127.0.0.1:{server.port}/a b\r\nX-Evil: 1?q=é#f"), {"a": "é"}, b"data", 60
    )
    first, *lines = server.requests[0].decode().split("\r\n")
    assert re.fullmatch(r"POST /a%20b\S*\?q=%C3%A9 HTTP/1.1", first)
    assert lines[2:] == ["Content-Length: 4", "a: é", "Authorization: Basic bWU6cEBzcw==", "", "data"]


@pytest.mark.parametrize("url", ["", "ftp://me:secret@127.0.0.1/", "http://me:secret@[bad/", "http://127.0.0.1:99999"])
async def test_a_bad_url_is_a_failure_that_does_not_quote_it(sender, url):
    assert str(await sender.post(Target(url), {}, b"", 60)) == "no answer: the address is not an http or https URL"


async def test_https_needs_a_trusted_certificate_for_the_right_name(sender, serve, tmp_path):
    issued, tls = issue_serving_certificate(["127.0.0.1"]), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    (pair := tmp_path / "pair.pem").write_bytes(issued.certificate + issued.key)
    tls.load_cert_chain(pair)
    server, trust = await serve(OK, tls=tls), issued.ca.decode()

    async def post(host, ca_certs):
        return await sender.post(Target(f"https://{host}:{server.port}", ca_certs), {"a": "b"}, b"x" * 300000, 60)

    assert [(await post("127.0.0.1", trust)).code for _ in range(2)] == [200, 200]
    assert "CERTIFICATE_VERIFY_FAILED" in str(await post("127.0.0.1", None))
    assert "mismatch" in str(await post("localhost", trust))
    assert len(server.requests) == 2
    assert (await post("127.0.0.1", f"# Főtanúsítvány\n{trust}")).code == 200


async def test_a_certificate_that_is_no_root_can_be_trusted(sender, serve):
    issued = issue_serving_certificate(["127.0.0.1"])
    server = await serve(OK, tls=serving_context({"tls.crt": issued.certificate, "tls.key": issued.key}))
    url, anchor = f"https://127.0.0.1:{server.port}", issued.certificate.decode()
    assert (await sender.post(Target(url, anchor), {"a": "b"}, b"", 60)).code == 200
    sender.trust((anchor,))
    assert (await sender.post(Target(url), {"a": "b"}, b"", 60)).code == 200


async def test_a_common_name_does_not_pass_for_a_host_name(sender, serve):
    authority = Authority.create("an authority")
    issued = _issue(_subject("localhost"), authority, [])
    server = await serve(OK, tls=serving_context({"tls.crt": issued.certificate, "tls.key": issued.key}))
    target = Target(f"https://localhost:{server.port}", authority.certificate.decode())
    assert "mismatch" in str(await sender.post(target, {"a": "b"}, b"", 60))


@pytest.mark.parametrize("ca_certs", ["words", "é"])
async def test_bad_certificates_fail_before_the_systems_are_loaded(sender, serve, monkeypatch, ca_certs):
    """Loading those holds up the event loop, and would be repeated for each attempt."""
    server, loads = await serve(OK), []
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *_: loads.append(1))
    answer = await sender.post(Target(f"https://127.0.0.1:{server.port}", ca_certs), {"a": "b"}, b"", 60)
    assert (str(answer), loads) == ("no answer: CACerts is not a certificate in PEM format", [])


async def test_a_name_that_is_slow_to_resolve_delays_no_other(sender, serve, monkeypatch, request):
    request.addfinalizer((deaf := socket.socket()).close)
    deaf.bind(("127.0.0.1", 0))
    server, released, asked = await serve(OK), threading.Event(), []

    def look_up(host, port, *_, **__):
        asked.append(host)
        if host == "slow.test":
            released.wait(60)
            raise socket.gaierror("no such name")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", each) for each in (deaf.getsockname(), ("127.0.0.1", port))]

    def post(host):
        return sender.post(Target(f"http://{host}:{server.port}"), {"a": "b"}, b"", 20)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    stuck = asyncio.gather(*(post("slow.test") for _ in range(200)))
    try:
        await eventually(lambda: asked)
        assert (await post("quick.test")).code == 200
        assert asked == ["slow.test", "quick.test"]
    finally:
        released.set()
    assert set(map(str, await stuck)) == {"no answer: no such name"}
