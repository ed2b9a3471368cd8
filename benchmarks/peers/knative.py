"""Runs Knative Eventing 1.22's own programs as one foreground subject, against the cluster in $KUBECONFIG.

    python -m benchmarks.peers.knative --isolated COMMAND...    run COMMAND in a private network for Knative
    python -m benchmarks.peers.knative BIN_DIR CHECKOUT         run Knative; works only below --isolated

BIN_DIR holds an executable `kn-NAME` for each name in PODS, and CHECKOUT is Knative's source, from which its
webhook configurations are read. Its CRDs and config maps must be installed already.

Knative binds fixed ports on all interfaces and calls its parts by their names in a cluster, so each part gets a
network namespace of its own on a bridge, and a private /etc/hosts supplies the names. The parts have no loopback
device: their 127.0.0.1 is COMMAND's, where the API server and the subscribers listen. Nothing outside that
network can be reached. It takes Linux, `ip`, `unshare` and `nsenter`.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from trimtab.local.binaries import find_binaries

NAMESPACE = "knative-eventing"
NETWORK_VARIABLE = "KNATIVE_PEER_NETWORK"
GATEWAY = "192.0.2.1"


@dataclass(frozen=True)
class Pod:
    address: str
    service: str | None = None
    environment: dict[str, str] = field(default_factory=dict)


PODS = {
    "webhook": Pod("192.0.2.2", "eventing-webhook", {"WEBHOOK_NAME": "eventing-webhook", "WEBHOOK_PORT": "443"}),
    "controller": Pod("192.0.2.3", None, {"APISERVER_RA_IMAGE": "unused", "AUTH_PROXY_IMAGE": "unused"}),
    "mtchannel_broker": Pod("192.0.2.4"),
    "channel_controller": Pod(
        "192.0.2.5",
        "inmemorychannel-webhook",
        {"WEBHOOK_NAME": "inmemorychannel-webhook", "WEBHOOK_PORT": "443", "DISPATCHER_IMAGE": "unused"},
    ),
    "channel_dispatcher": Pod(
        "192.0.2.6", "imc-dispatcher", {"MAX_IDLE_CONNS": "1000", "MAX_IDLE_CONNS_PER_HOST": "1000"}
    ),
    # The ingress calls nothing but channels. Each has its own host name, all of them served by the
    # dispatcher, so naming the dispatcher as the proxy replaces wildcard DNS and adds no hop.
    "ingress": Pod("192.0.2.7", "broker-ingress", {"INGRESS_PORT": "80", "HTTP_PROXY": "http://192.0.2.6:8080"}),
    "filter": Pod("192.0.2.8", "broker-filter", {"FILTER_PORT": "80", "NAMESPACE": NAMESPACE}),
}


def run(*command: str | Path, stdin: str | None = None) -> None:
    subprocess.run(command, input=stdin, text=True, check=True, stdout=subprocess.DEVNULL)


def mount_namespace() -> str:
    return str(Path("/proc/self/ns/mnt").readlink())


def isolate(command: list[str]) -> int:
    find_binaries(["kubectl"])  # fetched now, while there is still a network
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    with tempfile.TemporaryDirectory(prefix="knative-network-") as network:
        inside = [sys.executable, "-m", "benchmarks.peers.knative", "--wire", network, *command]
        child = subprocess.Popen(["unshare", "--net", "--mount", *as_root, *inside])
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        return child.wait()


def wire(network: Path, command: list[str]) -> NoReturn:
    """Furnish the fresh namespaces that `isolate` made, then become COMMAND."""
    if mount_namespace() == os.environ.get("KNATIVE_PEER_OUTSIDE"):
        sys.exit("--wire is for --isolated to call")
    hosts = ["127.0.0.1 localhost"]
    hosts += [f"{pod.address} {cluster_name(pod.service)}" for pod in PODS.values() if pod.service]
    for name, lines in {"hosts": hosts, "resolv.conf": ["nameserver 127.0.0.1"]}.items():
        (network / name).write_text("\n".join(lines) + "\n")
        run("mount", "--bind", network / name, f"/etc/{name}")

    route_loopback = ["sh", "-c", "echo 1 > /proc/sys/net/ipv4/conf/all/route_localnet"]
    run(*route_loopback)
    bridge = f"link set lo up\nlink add name pods up type bridge\naddress add {GATEWAY}/24 dev pods\n"
    run("ip", "-batch", "-", stdin=bridge)
    for number, (name, pod) in enumerate(PODS.items()):
        handle = network / name
        handle.touch()
        run("unshare", f"--net={handle}", *route_loopback)
        cable = f"link add name pod{number} master pods up type veth peer name eth0 netns {handle}\n"
        run("ip", "-batch", "-", stdin=cable)
        routes = f"address add {pod.address}/24 dev eth0\nlink set eth0 up\nroute add 127.0.0.1/32 via {GATEWAY}\n"
        run("nsenter", f"--net={handle}", "ip", "-batch", "-", stdin=routes)

    environment = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    os.execvpe(command[0], command, environment | {NETWORK_VARIABLE: str(network)})


def cluster_name(service: str) -> str:
    return f"{service}.{NAMESPACE}.svc.cluster.local"


def stand_ins() -> list[dict[str, Any]]:
    """What Knative expects to find of its own Deployments and Services."""

    def manifest(kind: str, name: str, **body: Any) -> dict[str, Any]:
        version = "apps/v1" if kind == "Deployment" else "v1"
        return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}, **body}

    labels = {"app": "imc-dispatcher"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "unused", "image": "unused"}]}}
    found = [manifest("Deployment", "imc-dispatcher", spec={"selector": {"matchLabels": labels}, "template": template})]
    for pod in PODS.values():
        if pod.service:
            alias = {"type": "ExternalName", "externalName": cluster_name(pod.service)}
            found.append(manifest("Service", pod.service, spec=alias))
            found.append(manifest("Endpoints", pod.service, subsets=[{"addresses": [{"ip": pod.address}]}]))
    return found


def install(checkout: Path) -> None:
    kubectl = find_binaries(["kubectl"])["kubectl"]
    apply = [str(kubectl), "apply", "--server-side", "--force-conflicts", "--validate=false", "-f"]
    channel = checkout / "config/channels/in-memory-channel"
    core = [file for file in (checkout / "config/core/webhooks").glob("*.yaml") if file.stem != "sinkbindings"]
    for source in (*core, channel / "webhooks", channel / "configmaps"):
        run(*apply, source)
    run(*apply, "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": stand_ins()}))
    available = json.dumps({"status": {"conditions": [{"type": "Available", "status": "True"}]}})
    run(kubectl, "-n", NAMESPACE, "patch", "deployment/imc-dispatcher", "--subresource=status", "-p", available)


def controller_kubeconfig(network: Path) -> str:
    """InMemoryChannel's webhook lets only the controller's service account change subscribers."""
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    account = f"system:serviceaccount:{NAMESPACE}:eventing-controller"
    config["users"][0]["user"] |= {"as": account, "as-groups": ["system:masters"]}
    path = network / "controller.kubeconfig"
    path.write_text(json.dumps(config))
    return str(path)


def launch(bin_dir: Path, checkout: Path) -> int:
    network = os.environ.get(NETWORK_VARIABLE)
    if not network or "KUBECONFIG" not in os.environ:
        sys.exit("Knative runs only as the subject of a benchmark that was started below --isolated.")
    install(checkout)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    processes: dict[int, tuple[str, subprocess.Popen[bytes]]] = {}
    try:
        for name, pod in PODS.items():
            identity = {"SYSTEM_NAMESPACE": NAMESPACE, "POD_NAME": name.replace("_", "-"), "CONTAINER_NAME": name}
            if name == "controller":
                identity["KUBECONFIG"] = controller_kubeconfig(Path(network))
            command = ["nsenter", f"--net={network}/{name}", str(bin_dir / f"kn-{name}")]
            process = subprocess.Popen(command, env={**os.environ, **identity, **pod.environment})
            processes[process.pid] = name, process
        pid, status = os.wait()
        print(f"kn-{processes.pop(pid)[0]} exited with {os.waitstatus_to_exitcode(status)}", file=sys.stderr)
        return 1
    finally:
        for _, process in processes.values():
            process.kill()
            process.wait()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--isolated", *command] if command:
            os.environ["KNATIVE_PEER_OUTSIDE"] = mount_namespace()
            sys.exit(isolate(command))
        case ["--wire", network, *command] if "KNATIVE_PEER_OUTSIDE" in os.environ:
            wire(Path(network), command)
        case [bin_dir, checkout] if not bin_dir.startswith("-"):
            sys.exit(launch(Path(bin_dir).resolve(), Path(checkout)))
        case _:
            sys.exit(__doc__)
