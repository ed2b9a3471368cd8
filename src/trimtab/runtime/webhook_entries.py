"""How the API server is told of a webhook."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from trimtab.kube.builtin.cluster import MutatingWebhookConfiguration, ValidatingWebhookConfiguration
from trimtab.kube.model import Json, plain
from trimtab.kube.resource import Key, Resource
from trimtab.runtime.admission import Selection, Webhook

CONVERSION_PATH = "/convert"
TIMEOUT_SECONDS = 10

CONFIGURATIONS: dict[type[Resource], bool] = {MutatingWebhookConfiguration: True, ValidatingWebhookConfiguration: False}
"""Each kind of configuration, and whether its webhooks mutate."""


@dataclass(frozen=True)
class Endpoint:
    """Where the API server finds an operator: at a URL, or behind a Service."""

    target: str | Key
    authority: bytes = b""

    def client_config(self, path: str) -> Json:
        trust = {"caBundle": self.authority} if self.authority else {}
        if isinstance(self.target, Key):
            service = {"namespace": self.target.namespace, "name": self.target.name, "path": path}
            # Without the null, an apply would keep the URL of a run outside the cluster, and be refused.
            return {"service": service, "url": None, **trust}
        return {"url": self.target.rstrip("/") + path, **trust}

    def conversion(self) -> Json:
        """A CRD's `spec.conversion`."""
        webhook = {"clientConfig": self.client_config(CONVERSION_PATH), "conversionReviewVersions": ["v1"]}
        return {"strategy": "Webhook", "webhook": webhook}


def webhook_entry(
    path: str, webhook: Webhook[Any], selection: Selection, endpoint: Endpoint, versions: Sequence[str], own_user: str
) -> Json:
    api, conditions = webhook.kind.api, dict(selection.conditions)
    if webhook.skip_own_writes and own_user:
        conditions["not-our-own-write"] = f"request.userInfo.username != {json.dumps(own_user)}"
    rule = {
        "apiGroups": [api.group],
        "apiVersions": list(versions),
        "operations": list(webhook.operations),
        "resources": [f"{api.plural}/{name}".rstrip("/") for name in webhook.subresources],
        "scope": "*",
    }
    entry: Json = {
        "name": webhook.name or f"{path[1:].replace('--', '-')[-63:].strip('-')}.webhooks.trimtab.dev",
        "clientConfig": endpoint.client_config(path),
        "rules": [rule],
        "namespaceSelector": plain(selection.namespaces) or {},
        "objectSelector": plain(selection.objects) or {},
        "matchConditions": [{"name": name, "expression": expression} for name, expression in conditions.items()],
        "failurePolicy": "Ignore" if webhook.fail_open else "Fail",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "timeoutSeconds": TIMEOUT_SECONDS,
    }
    return entry | ({"reinvocationPolicy": "IfNeeded"} if webhook.reinvoke else {})
