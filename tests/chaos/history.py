"""Every version that objects have had, read back after a run.

A watch from during the run would have gaps where the API server was restarted.
"""

import json
import ssl
from contextlib import closing
from http.client import HTTPSConnection

from tests.chaos.invariants import Version
from trimtab.local.plane import ControlPlane

KEEP_HISTORY = "--etcd-compaction-interval=0"


def read_histories(plane, *groups):
    """For each group of collections, their changes in order. The API server is replaced, and ends up stopped."""
    plane.processes["kube-apiserver"].kill()
    uncached = ControlPlane(plane.directory, apiserver_flags=[KEEP_HISTORY, "--watch-cache=false"])
    try:
        uncached.start_server()
        return [
            sorted((v for path in group for v in _replay(uncached, path)), key=lambda v: v.revision) for group in groups
        ]
    finally:
        uncached.processes["kube-apiserver"].kill()


def _replay(plane, collection):
    """Ends with the newest object, which a load has made last."""
    last = max(int(obj["metadata"]["resourceVersion"]) for obj in plane.request("GET", collection)["items"])
    trust = ssl.create_default_context(cafile=plane.ca)
    with closing(HTTPSConnection("127.0.0.1", plane.port, context=trust, timeout=120)) as connection:
        headers = {"Authorization": f"Bearer {plane.token()}"}
        connection.request("GET", f"{collection}?watch=1&resourceVersion=1", headers=headers)
        for event in map(json.loads, connection.getresponse()):
            assert event["type"] != "ERROR", event
            revision = int(event["object"]["metadata"]["resourceVersion"])
            yield Version(revision, event["object"], event["type"] == "DELETED")
            if revision >= last:
                return
    raise AssertionError(f"the history of {collection} broke off")
