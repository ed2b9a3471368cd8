"""The certificates that we serve, from Knative's Secrets, and the authorities in its trust bundles."""

from __future__ import annotations

import ssl
from collections.abc import Iterable
from typing import Any

from trimtab import Context, Key, Scope, UsageError, get_logger, serving_context
from trimtab.eventing.delivery.dialer import trusting_only
from trimtab.kube.builtin.core import ConfigMap, Secret

TLS_SECRETS = ("mt-broker-ingress-server-tls", "mt-broker-filter-server-tls")
TRUST_BUNDLES = "networking.knative.dev/trust-bundle=true"

log = get_logger("eventing")


class Certificate:
    """Follows one Secret. After a bad edit or a deletion, the certificate from before is still served."""

    def __init__(self, secret: Key) -> None:
        self.scope = Scope(*secret)
        self.fault: str | None = f"the Secret {secret} does not exist"
        """Why there is no certificate at all."""
        self.authority: str | None = None
        self.context: ssl.SSLContext | None = None

    def changed(self, _: Secret | None, secret: Secret | None) -> None:
        if not secret:
            return
        try:
            if not {"tls.crt", "tls.key"} <= secret.data.keys():
                raise UsageError("it needs the keys tls.crt and tls.key")
            self.context = serving_context(secret.data)
        except UsageError as error:
            log.error("a certificate cannot be served", secret=str(secret.key), error=str(error))
            self.fault = self.fault and f"the Secret {secret.key}: {error}"
        else:
            self.fault, self.authority = None, secret.data.get("ca.crt", b"").decode(errors="replace") or None

    async def read_in(self, ctx: Context[Any]) -> Certificate:
        """For a pass that is to run again when it changes."""
        await ctx.follow(Secret, self.scope.name, self.scope.namespace)
        return self


def trusted_authorities(bundles: Iterable[ConfigMap]) -> tuple[str, ...]:
    """Each entry that holds certificates. One that does not is left out, and costs the others nothing."""
    trusted = []
    for bundle in bundles:
        entries = bundle.data | {name: data.decode(errors="replace") for name, data in bundle.binary_data.items()}
        for name, text in entries.items():
            try:
                trusting_only(text)
                trusted.append(text)
            except ValueError as error:
                log.warning(f"an entry of a trust bundle {error}", config_map=bundle.name, entry=name)
    return tuple(sorted(trusted))
