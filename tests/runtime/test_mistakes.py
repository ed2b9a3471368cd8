"""A user's mistake ends a command with one line that names it."""

import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from trimtab import Client, Unreachable, load_credentials
from trimtab.kube.builtin.core import ConfigMap

TASK = "from trimtab import *\nidle = Task('idle', print)\n"
WEBHOOK = "from trimtab import *\nfrom trimtab.kube.builtin.core import Secret\ncheck = validating(Secret)(print)\n"


class LoginPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<html>Please log in</html>")


@pytest.fixture
def kubeconfig(tmp_path):
    """Leads to a web server that is no API server."""
    with HTTPServer(("127.0.0.1", 0), LoginPage) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        yield tmp_path / "kubeconfig"
        server.shutdown()


@pytest.fixture
def complaint(tmp_path, kubeconfig):
    def complaint(source, *arguments):
        (tmp_path / "mine.py").write_text(source)
        command = [sys.executable, "-m", "trimtab", *arguments, f"--kubeconfig={kubeconfig}"]
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)
        (line,) = [line for line in ended.stderr.splitlines() if not line.startswith('{"level"')]
        assert ended.returncode == 1
        return line

    return complaint


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("mine.py", "\ndef broken(:\n", "mine.py:2: SyntaxError: "),
        ("mine", "\nimport absent_library\n", "mine.py:2: ModuleNotFoundError: No module named 'absent_library'"),
        ("mine.py", "from trimtab import Controller\nController(int)\n", "mine.py:2: AttributeError: "),
        ("mine.py", "def operator(): pass\n", "mine.py: TypeError: operator() takes 0 positional arguments"),
    ],
)
def test_a_fault_in_the_authors_file_is_given_with_its_line(complaint, name, source, expected):
    assert expected in complaint(source, "run", name)


def test_a_port_in_use(complaint):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"{address}: Address already in use" in complaint(TASK, "run", "mine.py", f"--probe-address={address}")


def test_a_webhook_url_without_a_valid_port(complaint):
    assert "https://HOST:PORT" in complaint(WEBHOOK, "run", "mine.py", "--webhook-url=https://localhost:PORT")


def test_a_file_that_cannot_be_read(complaint):
    assert "absent.yaml" in complaint(TASK, "manifests", "mine.py", "--config=absent.yaml")


async def test_a_web_page_in_place_of_the_api_server(kubeconfig):
    async with Client(load_credentials(kubeconfig)) as client:
        with pytest.raises(Unreachable, match="a web page"):
            await client.get(ConfigMap, "a", "default")
