"""Runs a subject with `trimtab run queue --shadow` beside it, under an identity that may only read.

    python -m tests.conformance.queue.shadowed LOG CONFIG COMMAND...

The shadow's log is added to LOG, and at the end its counts of requests and of decisions.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

from trimtab.kube.yaml import read_documents
from trimtab.local.binaries import find_binaries
from trimtab.local.ports import free_port
from trimtab.queue.scheduler import KINDS

RBAC = "rbac.authorization.k8s.io"


def reader_kubeconfig(administrator, path):
    """For a service account that may get, list and watch what the scheduler reads."""

    def kubectl(*words, stdin=None):
        command = [find_binaries(["kubectl"])["kubectl"], f"--kubeconfig={administrator}", f"--cache-dir={path}.cache"]
        return subprocess.run([*command, *words], input=stdin, check=True, text=True, stdout=subprocess.PIPE).stdout

    account = {"kind": "ServiceAccount", "name": "shadow", "namespace": "default"}
    rules = [
        {"apiGroups": [kind.api.group], "resources": [kind.api.plural], "verbs": ["get", "list", "watch"]}
        for kind in KINDS
    ]
    binding = {"roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "shadow"}, "subjects": [account]}
    objects = [
        {"apiVersion": "v1", "kind": "ServiceAccount"},
        {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "rules": rules},
        {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRoleBinding", **binding},
    ]
    manifests = "\n".join(json.dumps(each | {"metadata": {"name": "shadow"}}) for each in objects)
    kubectl("apply", "--server-side", "--validate=false", "--namespace=default", "--filename=-", stdin=manifests)
    [config] = read_documents(administrator)
    config["users"][0]["user"] = {"token": kubectl("create", "token", "shadow", "--namespace=default").strip()}
    path.write_text(json.dumps(config))
    return path


def main(log, config, *command):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    address = f"127.0.0.1:{free_port()}"
    with ExitStack() as stack:
        home, output = (
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
            stack.enter_context(Path(log).open("a")),
        )
        kubeconfig = reader_kubeconfig(os.environ["KUBECONFIG"], home / "kubeconfig")

        def start(*words, **options):
            process = stack.enter_context(subprocess.Popen(words, **options))
            stack.callback(process.terminate)
            return process

        def metrics():
            with suppress(OSError), urllib.request.urlopen(f"http://{address}/metrics") as reply:
                return reply.read().decode()
            return ""

        def write_counts():
            lines = metrics().splitlines(keepends=True)
            output.writelines(line for line in lines if line.startswith(("rest_client_requests", "trimtab_shadow")))
            output.flush()

        flags = f"--config={config}", f"--kubeconfig={kubeconfig}", f"--metrics-address={address}"
        shadow = start(sys.executable, "-m", "trimtab", "run", "queue", "--shadow", *flags, stderr=output)
        stack.callback(write_counts)
        while "trimtab_shadow" not in metrics():
            assert shadow.poll() is None, f"the shadow has ended; see {log}"
            time.sleep(0.1)
        return start(*command).wait()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
