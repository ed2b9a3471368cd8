"""Who we are to the API server, kept fresh while tokens and certificates rotate."""

from __future__ import annotations

import asyncio
import base64
import ssl
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from trimtab.kube.addresses import proxy_url, server_url
from trimtab.kube.errors import Unreachable, UsageError
from trimtab.kube.exec_plugin import Issued, run_plugin
from trimtab.kube.kubeconfig import Access, Confidential, User, find_access, read_credential

REREAD_INTERVAL = 60.0
RETRY_INTERVAL = 1.0
"""Seconds after a renewal that failed or changed nothing, so that a run of 401s does not become a run of plugins."""


class CredentialsError(UsageError, Unreachable):
    """No request was sent, for want of credentials. A command ends with the message; an operator tries again."""


@dataclass(frozen=True, slots=True, repr=False)
class Identity:
    """What a request carries."""

    headers: dict[str, str]
    ssl: ssl.SSLContext | None
    """None over plain HTTP. It is another object only when a certificate changed: reopen connections then."""
    repeated_headers: tuple[tuple[str, str], ...] = ()
    """Impersonated groups and extra fields, which need one header line for each value."""


def load_credentials(kubeconfig: Path | None = None, context: str | None = None) -> Credentials:
    """Finds credentials where kubectl would, and raises UsageError if they are missing or faulty."""
    return Credentials(find_access(kubeconfig, context))


class Credentials:
    """Files are read again every minute and after a 401. A plugin runs again on expiry and after a 401."""

    def __init__(self, access: Access) -> None:
        self.server = server_url(access)
        self.namespace = access.namespace
        self.in_cluster = access.context is None
        self.proxy = proxy_url(self.server, access.endpoint.proxy_url)
        self._secure = self.server.startswith("https:")
        self.server_name = (access.endpoint.tls_server_name or None) if self._secure else None
        self._access = access
        self._issued: Issued | None = None
        self._tls: tuple[_Certificates, ssl.SSLContext] | None = None
        self._identity = self._identify(access)
        self._due = 0.0 if self._needs_plugin() else time.monotonic() + REREAD_INTERVAL
        self._not_before = 0.0
        self._rejected = False
        self._renewal: asyncio.Task[None] | None = None
        self._failure: str | None = None

    def __repr__(self) -> str:
        return f"Credentials(server={self.server!r})"

    async def current(self) -> Identity:
        """The same object until something changes. Raises CredentialsError if a plugin fails."""
        if time.monotonic() >= self._due:
            if self._renewal is None or self._renewal.done():
                self._renewal = asyncio.create_task(self._renew())
            # A caller that gives up must not end a login that others are waiting for.
            await asyncio.shield(self._renewal)
        if self._failure:
            raise CredentialsError(self._failure)
        return self._identity

    def reject(self, identity: Identity) -> None:
        """Reports a 401. It has no effect if the identity has been replaced since."""
        if identity is self._identity:
            self._rejected = True
            self._due = self._not_before

    async def _renew(self) -> None:
        before, rejected = self._identity, self._rejected
        if rejected or self._seconds_left() <= 0:
            self._issued = None
        self._failure = None
        try:
            self._access, identity = await asyncio.to_thread(self._reread)
            if self._needs_plugin():
                identity = await self._log_in()
        except UsageError as error:
            self._failure = str(error)
            self._due = self._not_before = time.monotonic() + RETRY_INTERVAL
            return
        self._identity = before if identity == before else identity
        self._rejected = False
        self._due = time.monotonic() + min(REREAD_INTERVAL, self._seconds_left())
        if self._seconds_left() <= 0 or (rejected and identity == before):
            self._not_before = time.monotonic() + RETRY_INTERVAL
            self._due = max(self._due, self._not_before)

    def _reread(self) -> tuple[Access, Identity]:
        try:
            access = self._access.reread()
            return access, self._identity if self._needs_plugin() else self._identify(access)
        except UsageError:
            # A file may be halfway through its replacement, and what we have is good until the server says otherwise.
            return self._access, self._identity

    async def _log_in(self) -> Identity:
        assert self._access.user.exec
        self._issued = await run_plugin(self._access.user.exec, self._access.endpoint)
        try:
            return await asyncio.to_thread(self._identify, self._access)
        except UsageError:
            self._issued = None
            raise

    def _needs_plugin(self) -> bool:
        """As with kubectl, credentials that are written out take the plugin's place."""
        user = self._access.user
        written_out = user.token or user.token_file or user.username or user.client_key or user.client_key_data
        return self._secure and user.exec is not None and not written_out and self._issued is None

    def _seconds_left(self) -> float:
        expiry = self._issued and self._issued.expiration_timestamp
        return expiry.timestamp() - time.time() if expiry else REREAD_INTERVAL

    def _identify(self, access: Access) -> Identity:
        headers, repeated = _impersonation(access.user)
        # Like kubectl, we send no credentials over plain HTTP.
        if self._secure and (authorization := _authorization(access.user, self._issued)):
            headers["Authorization"] = authorization
        for name, value in (*headers.items(), *repeated):
            if not value.isprintable():
                raise UsageError(f"the credentials for the {name} header contain a line break or a control character")
        if not self._secure:
            return Identity(headers, None, repeated)
        certificates = _certificates(access, self._issued)
        if self._tls is None or self._tls[0] != certificates:
            self._tls = certificates, _ssl_context(certificates)
        return Identity(headers, self._tls[1], repeated)


def _authorization(user: User, issued: Issued | None) -> str | None:
    from_file = read_credential("tokenFile", user.token_file).decode("utf-8-sig", errors="replace")
    token = (from_file or user.token or _provided_token(user) or (issued.token if issued else "")).strip()
    if not (user.username or user.password):
        return f"Bearer {token}" if token else None
    if token:
        raise UsageError("the kubeconfig's user has both a token and a password; keep one")
    return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()


def _provided_token(user: User) -> str:
    if (provider := user.auth_provider) is None:
        return ""
    if provider.name != "oidc":
        raise UsageError(f"the auth-provider {provider.name!r} is not supported; use its exec plugin instead")
    if not (token := provider.config.get("id-token")):
        raise UsageError("the oidc auth-provider has no id-token; run any kubectl command to log in")
    return token


def _impersonation(user: User) -> tuple[dict[str, str], tuple[tuple[str, str], ...]]:
    single = {"Impersonate-User": user.as_user, "Impersonate-Uid": user.as_uid}
    repeated = [("Impersonate-Group", group) for group in user.as_groups]
    for field, values in user.as_user_extra.items():
        repeated += [(f"Impersonate-Extra-{quote(field, safe='')}", value) for value in values]
    if (user.as_uid or repeated) and not user.as_user:
        raise UsageError("the kubeconfig's user has as-uid, as-groups or as-user-extra, but no `as`")
    return {name: value for name, value in single.items() if value}, tuple(repeated)


class _Certificates(Confidential):
    """PEM, each empty if there is none."""

    authority: bytes
    certificate: bytes
    key: bytes
    verify: bool


def _certificates(access: Access, issued: Issued | None) -> _Certificates:
    endpoint, user = access.endpoint, access.user
    certificate = read_credential("client-certificate", user.client_certificate, user.client_certificate_data)
    key = read_credential("client-key", user.client_key, user.client_key_data)
    if issued and issued.client_certificate_data:
        certificate, key = issued.client_certificate_data.encode(), issued.client_key_data.encode()
    if certificate and not key:
        raise UsageError("the client certificate comes without its key")
    authority = endpoint.authority()
    if authority and endpoint.insecure_skip_tls_verify:
        raise UsageError("the kubeconfig's cluster has both a certificate authority and insecure-skip-tls-verify")
    return _Certificates(
        authority=authority, certificate=certificate, key=key, verify=not endpoint.insecure_skip_tls_verify
    )


def _ssl_context(certificates: _Certificates) -> ssl.SSLContext:
    # Python's default context is stricter than Go since 3.13, and refuses the authorities of many older clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not certificates.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif not certificates.authority:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=certificates.authority.decode("ascii", errors="ignore"))
        except (ssl.SSLError, ValueError):
            raise UsageError("the cluster's certificate authority is not a PEM certificate") from None
    if certificates.certificate:
        _load_client_certificate(context, certificates)
    return context


def _load_client_certificate(context: ssl.SSLContext, certificates: _Certificates) -> None:
    # The ssl module takes a key only from a file. This one is private, and gone at once.
    with tempfile.NamedTemporaryFile() as file:
        file.write(certificates.certificate + b"\n" + certificates.key)
        file.flush()
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            raise UsageError("the client certificate and its key are not a matching, unencrypted PEM pair") from None
