"""Runs a real Kueue 0.19 in the foreground, against the cluster in $KUBECONFIG.

    python -m benchmarks.peers.kueue BINARY CHECKOUT --config FILE

CHECKOUT is Kueue's source, from which its webhook configurations are read. Its CRDs must be installed already.
The listeners move to free loopback ports, and the webhooks are registered by URL until Kueue ends. Leader
election is off, and so is the client's rate limit unless FILE sets one.

Kueue reads two certificates from fixed paths. The one under /etc is supplied through a private mount namespace,
which takes Linux and `unshare`, and $KUBECONFIG must live outside /etc. The other belongs to the visibility
server, which is therefore switched off.
"""

import argparse
import base64
import json
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from trimtab.kube.model import Json
from trimtab.kube.yaml import dump_documents, read_documents
from trimtab.local.binaries import find_binaries
from trimtab.local.ports import fetch, free_port
from trimtab.runtime.certificates import issue_serving_certificate

# Upstream's installation adds this to the webhooks for other projects' kinds.
_SKIP_SYSTEM = {
    "matchExpressions": [
        {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", "kueue-system"]}
    ]
}
_PRIVATE_ETC = (
    'mount -t tmpfs none /etc && mkdir -p /etc/kueue/metrics && ln -s "$0" /etc/kueue/metrics/certs && exec "$@"'
)


def webhook_configurations(checkout: Path, port: int, ca: bytes) -> str:
    documents = read_documents(checkout / "config/components/webhook/manifests.yaml")
    for document in documents:
        document["metadata"]["name"] = "kueue-" + document["metadata"]["name"]
        for hook in document["webhooks"]:
            url = f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}"
            hook["clientConfig"] = {"url": url, "caBundle": base64.b64encode(ca).decode()}
            if hook["rules"][0]["apiGroups"] != ["kueue.x-k8s.io"]:
                hook["namespaceSelector"] = _SKIP_SYSTEM
    return dump_documents(documents)


def on_loopback(config: Json, certificates: Path, webhook: int, health: int) -> Json:
    if "qps" not in config.get("clientConnection", {}):
        config["clientConnection"] = {"qps": -1}
    config.pop("pprofBindAddress", None)
    return config | {
        "webhook": {"host": "127.0.0.1", "port": webhook, "certDir": str(certificates)},
        "health": {"healthProbeBindAddress": f"127.0.0.1:{health}"},
        "metrics": config.get("metrics", {}) | {"bindAddress": f"127.0.0.1:{free_port()}"},
        "featureGates": config.get("featureGates", {}) | {"VisibilityOnDemand": False},
        "internalCertManagement": {"enable": False},
        "leaderElection": {"leaderElect": False},
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--config", type=Path, required=True)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    webhook, health = free_port(), free_port()
    serving = issue_serving_certificate(["127.0.0.1"])
    with ExitStack() as cleanup:
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kueue-")))
        (home / "tls.crt").write_bytes(serving.certificate)
        (home / "tls.key").write_bytes(serving.key)
        (home / "webhooks.yaml").write_text(webhook_configurations(options.checkout, webhook, serving.ca))
        [config] = read_documents(options.config)
        (home / "config.yaml").write_text(json.dumps(on_loopback(config, home, webhook, health)))
        kubectl = [find_binaries(["kubectl"])["kubectl"], f"--cache-dir={home}", f"--filename={home}/webhooks.yaml"]
        private = ["unshare", "--map-root-user", "--mount", "sh", "-c", _PRIVATE_ETC, str(home)]
        command = [str(options.binary.resolve()), f"--config={home}/config.yaml", "--zap-log-level=info"]
        kueue = cleanup.enter_context(subprocess.Popen([*private, *command]))
        cleanup.callback(kueue.kill)
        while fetch(health, "/readyz") is None:
            if kueue.poll() is not None:
                return kueue.returncode or 1
            time.sleep(0.05)
        cleanup.callback(subprocess.run, [*kubectl, "delete", "--request-timeout=2s"])
        subprocess.run([*kubectl, "apply", "--server-side", "--force-conflicts", "--validate=false"], check=True)
        return kueue.wait()


if __name__ == "__main__":
    sys.exit(main())
