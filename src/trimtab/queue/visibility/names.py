"""Under which names the API server finds the visibility API."""

from __future__ import annotations

from trimtab import Json, Key, Resource

GROUP = "visibility.kueue.x-k8s.io"
VERSIONS = ("v1beta2", "v1beta1")
SERVICE = "kueue-visibility-server"
DEFAULT_PORT = 8082

AUTHENTICATION = Key("kube-system", "extension-apiserver-authentication")
"""The config map in which the API server says how to recognise it."""


class APIService(Resource, api="apiregistration.k8s.io/v1", namespaced=False, external=True):
    pass


def api_service(version: str, namespace: str, service: str, port: int) -> Json:
    """As upstream's, it does not check our certificate. The API server sends no credential that could be stolen."""
    return {
        "apiVersion": APIService.api.api_version,
        "kind": APIService.api.kind,
        "metadata": {"name": f"{version}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "version": version,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "insecureSkipTLSVerify": True,
            "service": {"namespace": namespace, "name": service, "port": port},
        },
    }
