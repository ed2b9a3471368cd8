"""Installing an operator as a user does, so that it can be run with no more rights than that gives it."""

import asyncio
import os
import re
import subprocess
import sys
from functools import partial

from trimtab.kube.yaml import load_documents
from trimtab.testing import eventually

AGGREGATING = {"controllers": ["clusterrole-aggregation-controller"]}
"""Options for a plane on which aggregated roles get their rules."""

_RBAC = "/apis/rbac.authorization.k8s.io/v1"


def manifests(plane, *arguments, env=None):
    command = [sys.executable, "-m", "trimtab", "manifests", *arguments, f"--kubeconfig={plane.kubeconfig}"]
    done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


async def install(plane, *arguments, env=None):
    """Applies `trimtab manifests ARGUMENTS`. Returns a kubeconfig for the service account, once its roles hold."""
    printed = await asyncio.to_thread(manifests, plane, *arguments, env=env)
    await asyncio.to_thread(plane.apply, printed)
    documents = load_documents(printed, "the manifests")
    [account] = (each["metadata"] for each in documents if each["kind"] == "ServiceAccount")
    namespace, name = account["namespace"], account["name"]
    for binding in (each for each in documents if each["kind"].endswith("RoleBinding")):
        await eventually(partial(_holds, plane, f"system:serviceaccount:{namespace}:{name}", binding))
    return plane.write_kubeconfig(plane.directory / f"{name}.kubeconfig", {"token": token(plane, namespace, name)})


def token(plane, namespace, account):
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
    return plane.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]


def require_no_refusal(process):
    """A case can pass although a request was refused, such as one for an Event."""
    refusals = re.findall(r"^.*is forbidden: User .*$", process.output(), re.MULTILINE)
    assert not refusals, f"the manifests lack a right: {refusals[0]}"


def _holds(plane, user, binding):
    """The authorizer learns of a role a moment after it is stored."""
    namespace, name = binding["metadata"].get("namespace", ""), binding["roleRef"]["name"]
    role = plane.request("GET", f"{_RBAC}/{f'namespaces/{namespace}/roles' if namespace else 'clusterroles'}/{name}")
    if not role.get("rules"):
        return "kube-controller-manager" not in plane.processes
    rule = role["rules"][-1]
    resource, _, subresource = rule["resources"][0].partition("/")
    action = {"group": rule["apiGroups"][0], "resource": resource, "subresource": subresource, "verb": rule["verbs"][0]}
    action |= {"namespace": namespace, "name": rule.get("resourceNames", [""])[0]}
    review = {"spec": {"user": user, "resourceAttributes": action}}
    return plane.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]
