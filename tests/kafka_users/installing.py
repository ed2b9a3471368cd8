"""The CRD, and an identity with no more rights than Strimzi's own Role gives."""

from contextlib import suppress

from trimtab import AlreadyExists, NotFound
from trimtab.kafka_users.api import KafkaUser
from trimtab.runtime.crd import crd_for
from trimtab.testing import eventually

VERSIONS = ("v1", "v1beta2")
_RULES = [
    ("kafka.strimzi.io", "kafkausers", "get list watch create patch update"),
    ("kafka.strimzi.io", "kafkausers/status", "get patch update"),
    ("kafka.strimzi.io", "kafkausers/finalizers", "update"),
    ("", "secrets", "get list watch create patch update delete"),
]


async def serve_kafka_users(plane, *versions):
    """Installs our CRD, unless exactly these versions are served already."""

    def served():
        found = []
        for version in VERSIONS:
            with suppress(NotFound):
                plane.request("GET", f"/apis/kafka.strimzi.io/{version}")
                plane.request("GET", f"/apis/kafka.strimzi.io/{version}/kafkausers")
                found.append(version)
        return found

    if served() != list(versions):
        crd = crd_for(KafkaUser)
        for version in crd["spec"]["versions"]:
            version["served"] = version["name"] in versions
        plane.apply(crd)
        await eventually(served, equals=list(versions))


def create_namespace(plane, name):
    with suppress(AlreadyExists):
        plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})


async def stock_kubeconfig(plane, path, namespace, *more_namespaces):
    """For a service account in the first namespace that has Strimzi's rights in all of them."""
    name, rbac = "user-operator", "/apis/rbac.authorization.k8s.io/v1/namespaces"
    rules = [{"apiGroups": [group], "resources": [kind], "verbs": verbs.split()} for group, kind, verbs in _RULES]
    binding = {
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
    }
    accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
    objects = {accounts: {}}
    for each in (namespace, *more_namespaces):
        objects |= {f"{rbac}/{each}/roles": {"rules": rules}, f"{rbac}/{each}/rolebindings": binding}
    for collection, body in objects.items():
        with suppress(AlreadyExists):
            plane.request("POST", collection, {"metadata": {"name": name}, **body})
    for each in (namespace, *more_namespaces):
        action = {"namespace": each, "verb": "list", "resource": "secrets"}
        review = {"spec": {"user": f"system:serviceaccount:{namespace}:{name}", "resourceAttributes": action}}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        await eventually(lambda: plane.request("POST", reviews, review)["status"]["allowed"])  # noqa: B023
    token = plane.request("POST", f"{accounts}/{name}/token", {"spec": {}})["status"]["token"]
    return plane.write_kubeconfig(path, {"token": token})
