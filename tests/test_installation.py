"""`trimtab manifests queue eventing kafka-users | kubectl apply --server-side -f -`, on a bare API server."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.installed import manifests, require_no_refusal, token
from trimtab import Forbidden, KubeError
from trimtab.kube.yaml import load_documents
from trimtab.testing import eventually

OPERATORS = ("queue", "eventing", "kafka-users")


@pytest.fixture(scope="module")
def plane(start_module_plane):
    return start_module_plane(controllers=["clusterrole-aggregation"])


@pytest.fixture(scope="module")
def installed(plane):
    printed = manifests(plane, *OPERATORS)
    plane.kubectl("apply", "--server-side", "--filename=-", stdin=printed)
    documents = load_documents(printed, "the manifests")
    return lambda *kinds: [each for each in documents if each["kind"] in kinds]


@pytest.mark.parametrize(
    ("role", "may", "may_not"),
    [
        ("view", ["list workloads", "get triggers", "watch kafkausers"], ["create triggers", "list clusterqueues"]),
        (
            "edit",
            ["create brokers", "get localqueues"],
            ["patch workloads", "create localqueues", "create kafkausers"],
        ),
        ("kueue-batch-user-role", ["create jobs", "list workloads"], ["delete workloads", "create pods"]),
        ("kueue-batch-admin-role", ["create localqueues", "delete workloads", "create jobs"], ["create pods"]),
    ],
)
def test_people_get_from_upstreams_roles_what_they_got_before(plane, installed, namespace, role, may, may_not):
    plane.kubectl("create", "rolebinding", "person", f"--clusterrole={role}", "--user=person", "-n", namespace)
    groups = {each["spec"]["names"]["plural"]: each["spec"]["group"] for each in installed("CustomResourceDefinition")}

    def allowed():
        return [action for action in may + may_not if allows(*action.split())]

    def allows(verb, resource):
        group = (groups | {"jobs": "batch", "pods": ""})[resource]
        scope = {} if resource == "clusterqueues" else {"namespace": namespace}
        spec = {"user": "person", "resourceAttributes": {"verb": verb, "group": group, "resource": resource, **scope}}
        review = plane.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    asyncio.run(eventually(allowed, equals=may))


def test_no_rule_has_a_wildcard(installed):
    rules = [rule for role in installed("Role", "ClusterRole") for rule in role.get("rules", ())]
    assert rules and "*" not in str(rules)


def test_pod_security_admits_each_pod_as_restricted(plane, installed, namespace):
    plane.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")

    def admit(spec):
        pod = {"metadata": {"name": "probe"}, "spec": spec}
        return plane.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)

    assert len(installed("Deployment")) == len(OPERATORS)
    for deployment in installed("Deployment"):
        spec = deployment["spec"]["template"]["spec"]
        admit(spec)
        with pytest.raises(Forbidden, match="violates PodSecurity"):
            admit(spec | {"securityContext": {}})


def test_each_service_and_budget_leads_to_a_pod_and_each_caller_to_a_service(installed):
    pods = {each["metadata"]["namespace"]: each["spec"]["template"] for each in installed("Deployment")}
    for budget in installed("PodDisruptionBudget"):
        assert budget["spec"]["selector"]["matchLabels"] == pods[budget["metadata"]["namespace"]]["metadata"]["labels"]
    served = set()
    for service in installed("Service"):
        namespace, name = service["metadata"]["namespace"], service["metadata"]["name"]
        assert service["spec"]["selector"] == pods[namespace]["metadata"]["labels"]
        for port in service["spec"]["ports"]:
            assert port["targetPort"] in [
                each["containerPort"] for each in pods[namespace]["spec"]["containers"][0]["ports"]
            ]
            served.add((namespace, name, port["port"]))
    configurations = installed("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
    callers = [webhook["clientConfig"] for each in configurations for webhook in each["webhooks"]]
    callers += [each["spec"] for each in installed("APIService")]
    called = {
        (each["service"]["namespace"], each["service"]["name"], each["service"].get("port", 443)) for each in callers
    }
    assert called | {("knative-eventing", "broker-ingress", 80)} <= served


@pytest.mark.parametrize("operator", OPERATORS)
def test_no_operator_may_read_other_peoples_secrets_and_the_suites_would_notice_it_trying(plane, installed, operator):
    [account] = (each["metadata"] for each in installed("ServiceAccount") if operator in each["metadata"]["name"])
    with pytest.raises(KubeError) as refused:
        plane.kubectl("get", "secrets", "-n", "default", "--token", token(plane, account["namespace"], account["name"]))
    with pytest.raises(AssertionError, match="lack a right"):
        require_no_refusal(SimpleNamespace(output=lambda: str(refused.value)))
