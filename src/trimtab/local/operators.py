"""Operators as processes of the local cluster."""

import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from trimtab.kube.errors import AlreadyExists
from trimtab.local.plane import ControlPlane
from trimtab.local.ports import fetch
from trimtab.local.process import Process
from trimtab.runtime.files import write_private

NAMESPACE = "trimtab-system"
_TOKEN_SECONDS = 10 * 365 * 24 * 3600
_STANDING_BY = re.compile(r"^leader_election_master_status\{.*\} 0", re.MULTILINE)


@dataclass(frozen=True)
class LocalOperator:
    """`trimtab run ARGUMENTS`, under the service account `name`, with its probes and metrics on one port."""

    name: str
    arguments: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)

    def start(self, plane: ControlPlane, port: int) -> None:
        """Repairs its identity, and starts it unless it is running."""
        token = write_private(plane.directory / f"{self.name}.token", self._new_token(plane).encode())
        kubeconfig = plane.write_kubeconfig(plane.directory / f"{self.name}.kubeconfig", {"tokenFile": str(token)})
        listeners = (f"--{kind}-address=127.0.0.1:{port}" for kind in ("probe", "metrics"))
        # -P keeps the cluster's directory off the import path.
        command = [sys.executable, "-P", "-m", "trimtab", "run", *self.arguments, *listeners]
        Process(self.name, plane.directory).start(
            command, env={**self.env, "KUBECONFIG": str(kubeconfig)}, detached=True
        )

    def _new_token(self, plane: ControlPlane) -> str:
        accounts = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts"
        binding = {
            "metadata": {"name": f"trimtab-local-{self.name}"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": self.name}],
        }
        for path, body in (
            ("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}}),
            (accounts, {"metadata": {"name": self.name}}),
            ("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding),
        ):
            with suppress(AlreadyExists):
                plane.request("POST", path, body)
        issued = plane.request("POST", f"{accounts}/{self.name}/token", {"spec": {"expirationSeconds": _TOKEN_SECONDS}})
        return str(issued["status"]["token"])


def is_working(port: int) -> bool:
    """A standby is ready too, but does nothing: after a crash, an operator waits out the Lease that it held."""
    return fetch(port, "/readyz") is not None and not _STANDING_BY.search(fetch(port, "/metrics") or "")
