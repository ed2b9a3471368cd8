"""A real Kubernetes control plane on loopback."""

from __future__ import annotations

import json
import secrets
import ssl
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any, Self

from trimtab.kube.errors import ApiError, KubeError, Unreachable, api_error
from trimtab.kube.model import Json, encode
from trimtab.kube.resource import Resource
from trimtab.local.binaries import find_binaries
from trimtab.local.ports import fetch, free_port
from trimtab.local.process import Process
from trimtab.runtime.certificates import Authority, new_private_key
from trimtab.runtime.files import private_directory, write_private

# Sockets in the private directory keep other users out of etcd. etcd wants them to look like host:port,
# and a relative name avoids the limit on the length of a socket's path.
_ETCD = "unix://etcd.sock:0"
_ETCD_PEER = "unix://etcd-peer.sock:0"
SERVER = ("etcd", "kube-apiserver")
PROGRAMS = (*SERVER, "kube-controller-manager", "kube-scheduler")
_IDENTITIES = ("admin", "subject", "kube-controller-manager", "kube-scheduler")
_AGGREGATION = (
    "--proxy-client-cert-file=front-proxy.crt",
    "--proxy-client-key-file=front-proxy.key",
    "--requestheader-client-ca-file=front-proxy-ca.crt",
    "--requestheader-allowed-names=front-proxy",
    "--requestheader-username-headers=X-Remote-User",
    "--requestheader-group-headers=X-Remote-Group",
    "--requestheader-extra-headers-prefix=X-Remote-Extra-",
)


class ControlPlane:
    """etcd and kube-apiserver, with all their files in `directory`. Use it as a context manager, or call `start`.

    It has two administrators: `kubeconfig` is for you, and `subject_kubeconfig` for a program under test,
    whose writes `audit=True` records. `controllers` are those that kube-controller-manager shall run, such as
    `job`, or `*`. A `lasting` plane outlives this process, and syncs its data to disk. With `aggregation`
    it passes requests on to aggregated APIs.
    """

    def __init__(
        self,
        directory: Path,
        *,
        controllers: Sequence[str] = (),
        scheduler: bool = False,
        audit: bool = False,
        lasting: bool = False,
        aggregation: bool = False,
        ports: Mapping[str, int] | None = None,
        apiserver_flags: Sequence[str] = (),
    ) -> None:
        self.directory = directory.resolve()
        self._ports = ports or {name: free_port() for name in PROGRAMS[1:]}
        self.port = self._ports["kube-apiserver"]
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca = self.directory / "ca.crt"
        self.certificate = self.directory / "apiserver.crt"
        self.key = self.directory / "apiserver.key"
        self.kubeconfig = self.directory / "admin.kubeconfig"
        self.subject_kubeconfig = self.directory / "subject.kubeconfig"
        self.audit_log = self.directory / "audit.log"
        self._lasting = lasting
        self._flags = {
            "etcd": self._etcd_flags(),
            "kube-apiserver": [*self._apiserver_flags(audit), *(_AGGREGATION if aggregation else ()), *apiserver_flags],
        }
        if controllers:
            self._add_component("kube-controller-manager", f"--controllers={','.join(controllers)}")
        if scheduler:
            self._add_component("kube-scheduler")
        self.processes = {name: Process(name, self.directory) for name in self._flags}

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @cached_property
    def binaries(self) -> dict[str, Path]:
        return find_binaries([*self.processes, "kubectl"])

    def start(self) -> None:
        """Starts whatever is not running, and returns when all is ready."""
        self.start_server()
        components = [process for name, process in self.processes.items() if name not in SERVER]
        for component in components:
            self._launch(component)
        for component in components:
            component.wait_until(partial(self.is_ready, component.name))

    def start_server(self) -> None:
        """As `start`, for etcd and the API server alone."""
        self._write_configuration()
        etcd, apiserver = self.processes["etcd"], self.processes["kube-apiserver"]
        sockets = [self.directory / url.removeprefix("unix://") for url in (_ETCD, _ETCD_PEER)]
        if not etcd.running:
            # One that was killed leaves them behind, and the next would not start.
            for socket in sockets:
                socket.unlink(missing_ok=True)
        self._launch(etcd)
        etcd.wait_until(sockets[0].exists)
        self._launch(apiserver)
        apiserver.wait_until(lambda: not etcd.running or self.is_ready())
        etcd.wait_until(self.is_ready)

    def stop(self) -> None:
        for process in reversed(self.processes.values()):
            process.stop(grace=10 if self._lasting else 0)

    def is_ready(self, program: str = "kube-apiserver") -> bool:
        if program not in SERVER:
            return fetch(self._ports[program], "/healthz", self.ca) is not None
        try:
            self.request("GET", "/readyz/etcd" if program == "etcd" else "/readyz", timeout=5)
            # The server makes its first namespaces only after it reports ready.
            self.request("GET", "/api/v1/namespaces/default", timeout=5)
        except KubeError:
            return False
        return True

    def token(self, identity: str = "admin") -> str:
        rows = (line.split(",") for line in (self.directory / "tokens.csv").read_text().splitlines())
        return next(token for token, name, *_ in rows if name == identity)

    def write_kubeconfig(self, path: Path, user: Json, url: str | None = None) -> Path:
        """A kubeconfig for this server, or for a proxy to it at `url`. `user` is such as `{"token": ...}`."""
        name = "trimtab"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": {"server": url or self.url, "certificate-authority": str(self.ca)}}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }
        return write_private(path, json.dumps(config, indent=2).encode())

    def request(self, method: str, path: str, body: object = None, *, timeout: float = 60) -> Any:
        """One blocking request as the administrator. A PATCH is a merge patch. Raises `KubeError`."""
        try:
            headers = {"Authorization": f"Bearer {self.token()}", **content_type(method)}
            trust = ssl.create_default_context(cafile=self.ca)
            with closing(HTTPSConnection("127.0.0.1", self.port, context=trust, timeout=timeout)) as connection:
                connection.request(method, path, None if body is None else encode(body), headers)
                response = connection.getresponse()
                answer = response.read()
        except (OSError, HTTPException) as error:
            raise Unreachable(f"no answer from {self.url}: {error}") from error
        if response.status >= 400:
            raise refusal(response.status, answer)
        return json.loads(answer) if response.headers.get_content_type() == "application/json" else answer.decode()

    def kubectl(self, *arguments: str | Path, stdin: str | None = None) -> str:
        """What kubectl prints, run as the administrator. Raises `KubeError` with its complaint if it fails."""
        options = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.directory / 'kubectl-cache'}"]
        done = subprocess.run(
            [self.binaries["kubectl"], *options, *arguments], input=stdin or "", capture_output=True, text=True
        )
        if done.returncode:
            raise KubeError(done.stderr.strip())
        return done.stdout

    def apply(self, *manifests: Json | Resource | Path | str) -> None:
        """Applies objects, files, folders or YAML text, and waits until any CRDs among them are served."""
        command = ("apply", "--server-side", "--force-conflicts", "--output=name", "--filename")
        applied: list[str] = []
        for source in manifests:
            if isinstance(source, Path):
                applied += self.kubectl(*command, source).split()
        documents = [_as_text(source) for source in manifests if not isinstance(source, Path)]
        if documents:
            applied += self.kubectl(*command, "-", stdin="---\n" + "\n---\n".join(documents)).split()
        for name in applied:
            if name.startswith("customresourcedefinition."):
                self._wait_until_established(name.partition("/")[2])

    def audited_writes(self) -> Iterator[Json]:
        """The audit records of the subject's writes so far, refused ones included."""
        with self.audit_log.open("rb") as log:
            yield from (json.loads(line) for line in log if line.endswith(b"\n"))

    def _wait_until_established(self, crd: str) -> None:
        def established() -> bool:
            status = self.request("GET", f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd}")["status"]
            return any((c["type"], c["status"]) == ("Established", "True") for c in status.get("conditions") or ())

        self.processes["kube-apiserver"].wait_until(established)

    def _launch(self, process: Process) -> None:
        process.start([self.binaries[process.name], *self._flags[process.name]], detached=self._lasting)

    def _write_configuration(self) -> None:
        private_directory(self.directory)
        tokens, signing_key = self.directory / "tokens.csv", self.directory / "service-accounts.key"
        if not tokens.exists():
            rows = (f"{secrets.token_hex(24)},{name},{name},system:masters\n" for name in _IDENTITIES)
            write_private(tokens, "".join(rows).encode())
        if not signing_key.exists():
            write_private(signing_key, new_private_key())
        if not self.ca.exists():
            serving = Authority.create("trimtab local cluster").issue_server(["127.0.0.1", "localhost"])
            write_private(self.key, serving.key)
            write_private(self.certificate, serving.certificate)
            write_private(self.ca, serving.ca)
        if not (self.directory / "front-proxy-ca.crt").exists():
            authority = Authority.create("trimtab local front proxy")
            proxy = authority.issue_client("front-proxy")
            write_private(self.directory / "front-proxy.key", proxy.key)
            write_private(self.directory / "front-proxy.crt", proxy.certificate)
            write_private(self.directory / "front-proxy-ca.crt", authority.certificate)
        for name in _IDENTITIES:
            kubeconfig, token = self.directory / f"{name}.kubeconfig", self.token(name)
            # One that still works may hold the user's own edits, such as a default namespace.
            if not (kubeconfig.exists() and all(part in kubeconfig.read_text() for part in (self.url, token))):
                self.write_kubeconfig(kubeconfig, {"token": token})
        writes = ["create", "update", "patch", "delete", "deletecollection"]
        policy = {
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [{"level": "Metadata", "users": ["subject"], "verbs": writes}],
        }
        write_private(self.directory / "audit-policy.json", encode(policy))

    def _etcd_flags(self) -> list[str]:
        return [
            "--data-dir=etcd",
            f"--listen-client-urls={_ETCD}",
            f"--advertise-client-urls={_ETCD}",
            f"--listen-peer-urls={_ETCD_PEER}",
            f"--initial-advertise-peer-urls={_ETCD_PEER}",
            f"--initial-cluster=default={_ETCD_PEER}",
            "--enable-grpc-gateway=false",
            *([] if self._lasting else ["--unsafe-no-fsync"]),
        ]

    def _apiserver_flags(self, audit: bool) -> list[str]:
        audit_flags = [
            "--audit-policy-file=audit-policy.json",
            f"--audit-log-path={self.audit_log}",
            "--audit-log-maxsize=100000",  # in MB: rotating the log would hide writes
        ]
        return [
            f"--etcd-servers={_ETCD}",
            *self._listener_flags("kube-apiserver"),
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--token-auth-file=tokens.csv",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            "--service-account-key-file=service-accounts.key",
            "--service-account-signing-key-file=service-accounts.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=127.1.0.0/16",
            # Otherwise a pod waits for its namespace's service account, which only a controller makes.
            "--disable-admission-plugins=ServiceAccount",
            "--allow-privileged",
            "--shutdown-watch-termination-grace-period=1s",
            *(audit_flags if audit else []),
        ]

    def _listener_flags(self, name: str) -> list[str]:
        return [
            "--bind-address=127.0.0.1",
            f"--secure-port={self._ports[name]}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
        ]

    def _add_component(self, name: str, *flags: str) -> None:
        self._flags[name] = [
            f"--kubeconfig={name}.kubeconfig",
            *self._listener_flags(name),
            # With these, all but its health checks need an identity that the API server accepts.
            f"--authentication-kubeconfig={name}.kubeconfig",
            f"--authorization-kubeconfig={name}.kubeconfig",
            "--authentication-skip-lookup",
            "--leader-elect=false",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            *flags,
        ]


def content_type(method: str) -> dict[str, str]:
    return {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}


def refusal(code: int, answer: bytes) -> ApiError:
    status = json.loads(answer) if answer.startswith(b"{") else {}
    return api_error(code, status.get("reason", ""), status.get("message", answer.decode().strip()))


def _as_text(manifest: Json | Resource | str) -> str:
    if isinstance(manifest, str):
        return manifest
    return encode(manifest.manifest() if isinstance(manifest, Resource) else manifest).decode()
