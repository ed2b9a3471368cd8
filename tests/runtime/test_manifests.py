import json
import os
import ssl
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from tests.runtime.lamp_kit import LAMPS, Lamps
from trimtab import NotFound
from trimtab.kube.yaml import load_documents
from trimtab.testing import eventually


def manifests(plane, lamps, *arguments, kubeconfig=None):
    environment = os.environ | lamps.env | {"KUBECONFIG": str(kubeconfig or plane.kubeconfig)}
    command = [sys.executable, "-m", "trimtab", "manifests", LAMPS, "-n", lamps.namespace, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def kinds(printed):
    return [document["kind"] for document in load_documents(printed.stdout, "stdout")]


async def test_an_operator_works_with_only_the_rights_that_its_manifests_give(plane, namespace, trimtab_run, tmp_path):
    lamps, account = Lamps(plane, namespace), f"trimtab-{namespace}"
    plane.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    printed = manifests(plane, lamps).stdout
    assert "'*'" not in printed.replace("scope: '*'", "")
    plane.apply(printed)
    deployment = plane.request("GET", f"/apis/apps/v1/namespaces/{namespace}/deployments/{account}")
    pod = {"metadata": {"name": "probe"}, "spec": deployment["spec"]["template"]["spec"]}
    assert plane.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)["kind"] == "Pod"

    token = plane.kubectl("create", "token", account, "-n", namespace).strip()
    kubeconfig = plane.write_kubeconfig(tmp_path / "account.kubeconfig", {"token": token})
    plane.kubectl("config", "set-context", "--current", "--namespace", namespace, f"--kubeconfig={kubeconfig}")
    process = trimtab_run(LAMPS, env=lamps.env, kubeconfig=kubeconfig)
    await eventually(lambda: '"msg":"leading"' in process.output())
    await eventually(lambda: lamps.create("v1", "a", color="RED"))
    await eventually(lambda: lamps.status("v2", "a", "shown"), equals="red")
    await eventually(lambda: "Lit" in plane.kubectl("get", "events", "-n", namespace))
    plane.kubectl("delete", f"lamps.{lamps.group}/a", "-n", namespace, "--timeout=30s")
    with pytest.raises(NotFound):
        lamps.get("v2", "a")
    lines = [json.loads(line) for line in process.output().splitlines()]
    assert not [line for line in lines if "forbidden" in line.get("error", "")]

    url = next(line["url"] for line in lines if line.get("paths") == "/metrics")
    assert [scrape(url, each)[0] for each in ("", "forged", token)] == [401, 401, 403]
    assert 'controller_runtime_reconcile_total{controller="lamp"' in scrape(url, plane.token())[1]

    assert "CustomResourceDefinition" in kinds(manifests(plane, lamps)), "our own CRD is printed, so that it upgrades"
    process.stop()
    plane.kubectl("patch", "crd", f"lamps.{lamps.group}", "--type=merge", "--patch", '{"spec":{"conversion":null}}')


def scrape(url, token):
    request = urllib.request.Request(url + "/metrics", headers={"Authorization": f"Bearer {token}"})
    try:
        with urllib.request.urlopen(request, context=ssl._create_unverified_context()) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""


def test_somebody_elses_crd_is_left_out_with_a_message(plane, namespace):
    lamps = Lamps(plane, namespace)
    documents = load_documents(manifests(plane, lamps).stdout, "stdout")
    (crd,) = (document for document in documents if document["kind"] == "CustomResourceDefinition")
    del crd["spec"]["conversion"]
    plane.apply(crd | {"metadata": {"name": crd["metadata"]["name"]}})
    printed = manifests(plane, lamps)
    assert "Deployment" in kinds(printed)
    assert "CustomResourceDefinition" not in kinds(printed)
    assert f"lamps.{lamps.group}" in printed.stderr


def test_without_a_cluster_it_does_not_guess_about_crds(plane, namespace, tmp_path):
    lamps, nowhere = Lamps(plane, namespace), tmp_path / "missing"
    refused = manifests(plane, lamps, kubeconfig=nowhere)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "--crds all or --crds none" in refused.stderr
    assert "CustomResourceDefinition" in kinds(manifests(plane, lamps, "--crds", "all", kubeconfig=nowhere))


async def test_an_operator_that_was_tried_from_outside_can_be_installed(plane, namespace, trimtab_run):
    lamps = Lamps(plane, namespace)
    process = trimtab_run(LAMPS, env=lamps.env)
    await eventually(lambda: '"msg":"leading"' in process.output())
    process.stop()
    printed = manifests(plane, lamps).stdout

    plane.kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", stdin=printed)
    plane.kubectl("apply", "--server-side", "--filename=-", stdin=printed)

    crd = plane.request("GET", f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/lamps.{lamps.group}")
    hooks = f"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/trimtab-{namespace}"
    for caller in crd["spec"]["conversion"]["webhook"], *plane.request("GET", hooks)["webhooks"]:
        assert caller["clientConfig"].keys() & {"url", "service"} == {"service"}
