"""The program under test."""

import asyncio
import json
import secrets
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from tests.conformance.queue.cluster import is_rejected
from tests.conformance.queue.conditions import condition
from tests.conformance.queue.kinds import manifest, url
from tests.conformance.queue.scenario import expand
from tests.installed import install
from trimtab.kube.errors import ApiError
from trimtab.local.ports import free_port
from trimtab.local.process import Process
from trimtab.testing import eventually

TRIMTAB = f"{shlex.quote(sys.executable)} -m trimtab run queue --config {{config}}"


class Subject:
    """trimtab has only the rights that its manifests give for this configuration. Another program has all."""

    def __init__(self, command, plane, cluster, config):
        self.process = Process(f"subject-{secrets.token_hex(3)}", plane.directory)
        self._command, self._plane, self._cluster = command, plane, cluster
        self._kubeconfig = None if command == TRIMTAB else plane.subject_kubeconfig
        self._config = {
            "apiVersion": "config.kueue.x-k8s.io/v1beta2",
            "kind": "Configuration",
            "integrations": {"frameworks": ["batch/job"]},
            "leaderElection": {"leaderElect": False},
            **config,
        }

    async def start(self):
        """Returns once it gives a ClusterQueue a status, and its webhooks for Jobs answer."""
        listeners = {
            "webhook": {"host": "127.0.0.1", "port": free_port()},
            "health": {"healthProbeBindAddress": f"127.0.0.1:{free_port()}"},
            "metrics": {"bindAddress": f"127.0.0.1:{free_port()}"},
        }
        file = self._plane.directory / "config.yaml"
        file.write_text(json.dumps(listeners | self._config))
        self._kubeconfig = self._kubeconfig or await self._install(file)
        self.process.start(
            [word.replace("{config}", str(file)) for word in shlex.split(self._command)],
            env={"KUBECONFIG": str(self._kubeconfig), "XDG_STATE_HOME": str(self._plane.directory)},
            cwd=Path.cwd(),
        )
        probe = f"probe-{secrets.token_hex(3)}"
        labels = self._config.get("managedJobsNamespaceSelector", {}).get("matchLabels", {})
        await self._cluster.call("POST", url("Namespace"), {"metadata": {"name": probe, "labels": labels}})
        await eventually(lambda: self._not_ready(probe), equals=None)
        assert self.process.running, f"the subject exited with {self.process.exit_code}"

    async def stop(self):
        await asyncio.to_thread(self.process.stop, 10)
        for kind in ("mutating", "validating"):
            await self._cluster.call("DELETE", f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations")

    async def _install(self, config):
        # Applying the CRDs again would end the checker's watches.
        groups = (await self._cluster.call("GET", "/apis"))["groups"]
        crds = "none" if any(group["name"] == "kueue.x-k8s.io" for group in groups) else "all"
        return await install(self._plane, "queue", f"--config={config}", f"--crds={crds}")

    async def _not_ready(self, probe):
        """What is still to be waited for, if anything."""
        if not self.process.running:
            return None
        if not any(condition(queue, "Active") for queue in self._cluster.owned("ClusterQueue", probe)):
            queue = manifest("ClusterQueue", {"metadata": {"name": probe}, "spec": {}})
            with suppress(ApiError):
                await self._cluster.call("POST", url("ClusterQueue"), queue)
            return "a ClusterQueue has no status"
        if "batch/job" not in self._config["integrations"].get("frameworks", ()):
            return None
        with suppress(ApiError):
            suspended = (await self._try_job(probe, "queue"))["spec"]["suspend"]
            if suspended and await is_rejected(self._try_job(probe, "Not_A_Name")):
                return None
        return "the webhooks for Jobs do not answer"

    def _try_job(self, namespace, queue):
        metadata = {"name": "probe", "labels": {"kueue.x-k8s.io/queue-name": queue}}
        job = expand({"metadata": metadata, "spec": {"template": {"spec": {"requests": {}}}}})
        return self._cluster.call("POST", url("Job", namespace) + "?dryRun=All", job)
