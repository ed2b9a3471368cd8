import json
import ssl
import urllib.error
import urllib.request

import pytest

from trimtab import ApiError, KubeError, NotFound
from trimtab.testing import eventually

KUEUE = "kueue.x-k8s.io/v1beta2"
VISIBILITY = "/apis/visibility.kueue.x-k8s.io"
POD = {"spec": {"containers": [{"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}}]}}


@pytest.fixture
def plane(start_plane):
    return start_plane(aggregation=True)


def kueue(kind, name, **spec):
    return {"apiVersion": KUEUE, "kind": kind, "metadata": {"name": name}, "spec": spec}


def places(summary):
    return [
        (item["metadata"]["name"], item["positionInClusterQueue"], item["positionInLocalQueue"])
        for item in summary["items"]
    ]


def asked_directly(port, path, headers):
    request = urllib.request.Request(f"https://127.0.0.1:{port}{path}", headers=headers)
    try:
        with urllib.request.urlopen(request, context=ssl._create_unverified_context()) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


async def test_pending_workloads_are_read_through_the_api_server_by_those_who_may(plane, trimtab_run):
    process = trimtab_run("queue")
    await eventually(lambda: '"msg":"serving the visibility API"' in process.output())
    line_up = {"first": ("a", 9), "second": ("b", 5), "third": ("a", 1)}
    plane.apply(
        kueue("ClusterQueue", "q", namespaceSelector={}),
        *(kueue("LocalQueue", name, clusterQueue="q") for name in "ab"),
        *(
            kueue("Workload", name, queueName=queue, priority=priority, podSets=[{"name": "main", "template": POD}])
            for name, (queue, priority) in reversed(line_up.items())
        ),
    )
    whole = f"{VISIBILITY}/v1beta2/clusterqueues/q/pendingworkloads"
    local = f"{VISIBILITY}/v1beta1/namespaces/default/localqueues/a/pendingworkloads"

    def read(path):
        try:
            return places(plane.request("GET", path))
        except ApiError as error:
            return error.code

    await eventually(lambda: read(whole), equals=[("first", 0, 0), ("second", 1, 0), ("third", 2, 1)])
    await eventually(lambda: read(local), equals=[("first", 0, 0), ("third", 2, 1)])
    assert read(f"{whole}?offset=1&limit=1") == [("second", 1, 0)]
    assert read(f"{local}?offset=1") == [("third", 2, 1)]
    assert read(f"{whole}?limit=0") == read(whole)
    assert (read(f"{whole}?limit=many"), read(whole.replace("/q/", "/none/"))) == (400, 404)
    plane.kubectl("delete", "workload", "first")
    await eventually(lambda: read(local), equals=[("third", 1, 0)])

    with pytest.raises(KubeError, match="Forbidden"):
        plane.kubectl("get", "--raw", local, "--as=reader")
    rule = {"apiGroups": ["visibility.kueue.x-k8s.io"], "resources": ["localqueues/pendingworkloads"], "verbs": ["get"]}
    plane.apply(
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "r"}, "rules": [rule]}
    )
    plane.kubectl("create", "rolebinding", "r", "--role=r", "--user=reader")
    assert places(json.loads(plane.kubectl("get", "--raw", local, "--as=reader"))) == [("third", 1, 0)]

    port = next(json.loads(line)["port"] for line in process.output().splitlines() if "the visibility API" in line)
    assert asked_directly(port, whole, {"X-Remote-User": "admin", "X-Remote-Group": "system:masters"}) == 401
    assert asked_directly(port, whole, {"Authorization": f"Bearer {plane.token()}"}) == 200
    plane.kubectl("create", "serviceaccount", "nobody")
    token = plane.kubectl("create", "token", "nobody").strip()
    assert asked_directly(port, whole, {"Authorization": f"Bearer {token}"}) == 403

    process.stop()
    with pytest.raises(NotFound):
        plane.request("GET", "/apis/apiregistration.k8s.io/v1/apiservices/v1beta2.visibility.kueue.x-k8s.io")
