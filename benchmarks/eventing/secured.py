"""What tokens and TLS cost: one Trigger flat out, with one protection after another switched on."""

import asyncio
import base64
import ssl

from benchmarks.eventing.load import Sink, saturate
from benchmarks.eventing.run import API, Run, wanting
from benchmarks.harness import Figures
from trimtab import Json, serving_context
from trimtab.runtime.certificates import issue_serving_certificate

SECONDS = 6
SYSTEM = "knative-eventing"
AUDIENCE = "eventing.knative.dev/broker/default/default"


async def secured(run: Run) -> Figures:
    """`https` is to the subscriber. `oidc` has tokens on both sides and an EventPolicy. `all` has TLS on both too."""
    plane, made = run.subject.plane, issue_serving_certificate(["127.0.0.1"])
    files = {"tls.crt": made.certificate, "tls.key": made.key, "ca.crt": made.ca}
    sink, figures = Sink(), Figures()
    plain_sink = {"uri": await sink.listen(), "CACerts": None, "audience": "sink"}
    secure_sink = {"uri": await sink.listen(serving_context(files)), "CACerts": made.ca.decode()}

    def apply(kind: str, name: str, namespace: str, version: str = "v1", **fields: Json) -> None:
        plane.apply({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields})

    async def measure(name: str, subscriber: Json, token: str = "", tls: ssl.SSLContext | None = None) -> None:
        plane.request("PATCH", f"{API}/triggers/wanted", {"spec": {"subscriber": subscriber}})
        await asyncio.sleep(2)
        address = plane.request("GET", f"{API}/brokers/default")["status"]["address"]["url"]
        await saturate(address, sink, 1, 0.5, token=token, tls=tls)
        before = run.subject.cpu_seconds()
        found = await saturate(address, sink, 1, SECONDS * run.scale, token=token, tls=tls)
        figures[f"{name}_cpu_us_per_event"] = 1e6 * (run.subject.cpu_seconds() - before) / len(sink.arrivals)
        figures[f"{name}_delivered_per_s"] = found["delivered_per_s"]
        for count in ("refused", "missing"):
            figures[count] = figures.get(count, 0) + found[count]

    await run.broker({"wanted": wanting("wanted", str(plain_sink["uri"]))})
    await measure("plain", plain_sink)
    await measure("https", secure_sink)

    apply("ConfigMap", "config-features", SYSTEM, data={"authentication-oidc": "enabled"})
    apply("ServiceAccount", "load", "default")
    token = plane.kubectl("create", "token", "load", "--namespace=default", f"--audience={AUDIENCE}").strip()
    policy = {"from": [{"sub": "system:serviceaccount:default:*"}], "filters": [{"exact": {"type": "wanted"}}]}
    apply("EventPolicy", "load", "default", "eventing.knative.dev/v1alpha1", spec=policy)
    await measure("oidc", plain_sink, token)

    encoded = {name: base64.b64encode(content).decode() for name, content in files.items()}
    apply("Secret", "mt-broker-ingress-server-tls", SYSTEM, data=encoded)
    apply(
        "ConfigMap",
        "config-features",
        SYSTEM,
        data={"authentication-oidc": "enabled", "transport-encryption": "strict"},
    )
    await measure("all", secure_sink, token, ssl.create_default_context(cadata=made.ca.decode()))
    return figures
