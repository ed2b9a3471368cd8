"""The tour's step for eventing: an event reaches the one subscriber that wants it."""

import queue
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from trimtab import UsageError

SHOP = Path(__file__).resolve().parent / "eventing/shop.yaml"
SUBSCRIBERS = ("shipping", "fraud-check")
PATIENCE_SECONDS = 60

arrivals = queue.Queue()


class Subscriber(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.send_response(202)
        self.end_headers()
        arrivals.put((self.path.strip("/"), self.headers["ce-id"], data))

    def log_message(self, *_):
        pass


def send(plane, *arguments):
    command = [sys.executable, "-m", "trimtab", "events", "send", f"--kubeconfig={plane.kubeconfig}", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise UsageError(done.stderr.strip().removeprefix("error: "))
    return done.stdout.strip()


def route_event(plane):
    print("\nOne Trigger wants paid orders, and another wants orders over 1000 (examples/eventing):\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), Subscriber) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        plane.kubectl("delete", "--ignore-not-found", "triggers", *SUBSCRIBERS)
        plane.apply(SHOP.read_text().replace(":8001/", f":{server.server_port}/"))
        plane.kubectl("wait", "--for=condition=Ready", f"--timeout={PATIENCE_SECONDS}s", "triggers", *SUBSCRIBERS)
        sent = send(plane, "--type=shop.order.paid", "--attribute=total=25", '--data={"order": 1}')
        print(f"  {'default':12} took in  shop.order.paid with total=25")
        try:
            received = [arrivals.get(timeout=PATIENCE_SECONDS)]
        except queue.Empty:
            raise UsageError("the event did not arrive; `trimtab events backlog` says why") from None
        time.sleep(0.3)  # time for a delivery that should not happen
        server.shutdown()
    while not arrivals.empty():
        received.append(arrivals.get())
    data = {name: body for name, event, body in received if event == sent}
    for name in SUBSCRIBERS:
        print(f"  {name:12} received {data.get(name, 'nothing')}")
