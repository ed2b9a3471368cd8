"""Finds the server and the user that kubectl, or a program in a pod, would use."""

from __future__ import annotations

import base64
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from trimtab.kube.errors import UsageError
from trimtab.kube.model import Json, Model, convert
from trimtab.kube.yaml import load_documents, read_documents

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
MAX_CREDENTIAL_BYTES = 2**20

_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Confidential(Model):
    """A model that shows none of its fields when it is printed."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        return []


class Extension(Confidential):
    name: str
    extension: Any = None


class Endpoint(Confidential, rename="kebab"):
    """An entry of `clusters`."""

    server: str
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: tuple[Extension, ...] = ()

    def authority(self) -> bytes:
        return read_credential("certificate-authority", self.certificate_authority, self.certificate_authority_data)


class Variable(Confidential):
    name: str
    value: str = ""


class Exec(Confidential):
    """A program that prints credentials."""

    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    command: str
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = "IfAvailable"


class AuthProvider(Confidential):
    name: str
    config: dict[str, str] = {}


class User(Confidential, rename="kebab"):
    """An entry of `users`."""

    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None


class Context(Model):
    """An entry of `contexts`."""

    cluster: str
    user: str = ""
    namespace: str = ""


class Access(Model):
    """A server, and who we are to it."""

    endpoint: Endpoint
    user: User
    namespace: str
    files: tuple[Path, ...] = ()
    context: Context | None = None
    """None in a pod, where the service account is used."""

    def reread(self) -> Access:
        """The same entries as they now stand in the files, whichever context has become the current one."""
        if self.context is None or not self.files:
            return self
        fresh = _Kubeconfig(self.files).access(self.context)
        # Credentials that are meant for another server must never go to this one.
        return fresh if fresh.endpoint.server == self.endpoint.server else self


def find_access(kubeconfig: Path | None, context: str | None) -> Access:
    """Looks in the given file, or else in KUBECONFIG's files or ~/.kube/config, or else at the pod around us."""
    listed = [Path(name) for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    candidates = listed or [Path("~/.kube/config").expanduser()]
    files = [kubeconfig] if kubeconfig else [file for file in candidates if os.access(file, os.F_OK)]
    if files:
        merged = _Kubeconfig(tuple(file.absolute() for file in files))
        return merged.access(merged.context(context))
    if context is None and (access := _in_cluster()):
        return access
    raise UsageError(
        f"no kubeconfig at {' or '.join(map(str, candidates))}: set KUBECONFIG, "
        'or start a local cluster with `trimtab up` and run `eval "$(trimtab env)"`'
    )


def access_in(kubeconfig: bytes) -> Access:
    """The current context of a kubeconfig that is not a file."""
    name = Path("the kubeconfig")
    parsed = _Kubeconfig((name,), lambda _: load_documents(kubeconfig, str(name)))
    return msgspec.structs.replace(parsed.access(parsed.context(None)), files=())


def read_credential(field: str, path: str, data: str = "") -> bytes:
    """What a kubeconfig gives either as a file or inline in base64. Empty if it gives neither."""
    if path and data:
        raise UsageError(f"the kubeconfig has both {field} and {field}-data; keep one")
    try:
        if not path:
            return base64.b64decode("".join(data.split()), validate=True)
        with Path(path).open("rb") as file:
            content = file.read(MAX_CREDENTIAL_BYTES + 1)
    except OSError as error:
        # The name is left out because a key or a token may have been pasted in place of its path.
        raise UsageError(f"cannot read the file that {field} names: {error.strerror}") from None
    except ValueError:
        raise UsageError(f"the kubeconfig's {field}-data is not base64") from None
    if not 0 < len(content) <= MAX_CREDENTIAL_BYTES:
        raise UsageError(f"the {field} file {path} is {'larger than 1 MiB' if content else 'empty'}")
    return content


def _in_cluster() -> Access | None:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port):
        return None
    if not (SERVICE_ACCOUNT / "token").exists():
        raise UsageError(f"this pod has no token in {SERVICE_ACCOUNT}: set automountServiceAccountToken to true")
    namespace = os.environ.get("POD_NAMESPACE")
    if not namespace and (SERVICE_ACCOUNT / "namespace").exists():
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Access(
        endpoint=Endpoint(server=server, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt")),
        user=User(token_file=str(SERVICE_ACCOUNT / "token")),
        namespace=namespace or "default",
    )


class _Named(Confidential):
    name: str
    cluster: Json = {}
    user: Json = {}
    context: Json = {}


class _File(Confidential, rename="kebab"):
    current_context: str = ""
    clusters: tuple[_Named, ...] = ()
    users: tuple[_Named, ...] = ()
    contexts: tuple[_Named, ...] = ()


M = TypeVar("M", bound=Model)


class _Kubeconfig:
    """Several files as one. The first file to define a name, or the current context, wins."""

    def __init__(self, files: tuple[Path, ...], read: Callable[[Path], list[Any]] = read_documents) -> None:
        self._files = files
        self._source = " and ".join(map(str, files))
        self._current = ""
        self._entries: dict[tuple[str, str], tuple[Path, Json]] = {}
        for path in files:
            documents = read(path)
            file = _read(_without_nulls(documents[0]) if documents else {}, _File, f"{path} is not a kubeconfig")
            self._current = self._current or file.current_context
            for key, fields in _entries(file, path):
                self._entries.setdefault(key, (path, fields))

    def context(self, name: str | None) -> Context:
        if not (name := name or self._current):
            raise UsageError(f"no current-context is set in {self._source}: choose one with --context")
        return self._entry("context", name, Context)

    def access(self, context: Context) -> Access:
        return Access(
            endpoint=self._entry("cluster", context.cluster, Endpoint),
            user=self._entry("user", context.user, User) if context.user else User(),
            namespace=context.namespace or "default",
            files=self._files,
            context=context,
        )

    def _entry(self, section: str, name: str, kind: type[M]) -> M:
        if (section, name) not in self._entries:
            known = ", ".join(repr(other) for where, other in self._entries if where == section) or "none"
            raise UsageError(f"there is no {section} {name!r:.200} in {self._source} (found: {known:.600})")
        path, fields = self._entries[section, name]
        return _read(_with_absolute_paths(fields, path.parent), kind, f"{path}, {section} {name!r:.200}")


def _entries(file: _File, path: Path) -> Iterator[tuple[tuple[str, str], Json]]:
    for section, entries in ("cluster", file.clusters), ("user", file.users), ("context", file.contexts):
        seen = set()
        for entry in entries:
            if entry.name in seen:
                raise UsageError(f"{path} defines the {section} {entry.name!r:.200} twice")
            seen.add(entry.name)
            yield (section, entry.name), getattr(entry, section)


def _read(value: Any, kind: type[M], place: str) -> M:
    try:
        return convert(value, kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"{place}: {error!s:.300}") from None


def _without_nulls(value: Any) -> Any:
    """kubectl itself writes `null` for an empty list."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _with_absolute_paths(fields: Json, folder: Path) -> Json:
    """A relative path starts at the file that holds it. A command without a slash is looked up on PATH."""
    absolute = dict(fields)
    for field in _PATH_FIELDS:
        if (path := fields.get(field)) and isinstance(path, str):
            absolute[field] = str(folder / path)
    match fields:
        case {"exec": {"command": str(command)} as plugin} if os.sep in command:
            absolute["exec"] = plugin | {"command": str(folder / command)}
    return absolute
