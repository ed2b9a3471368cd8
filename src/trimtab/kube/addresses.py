"""The API server's URL, and the proxy on the way to it, by the rules that kubectl follows."""

from __future__ import annotations

import os
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit

from trimtab.kube.errors import UsageError
from trimtab.kube.kubeconfig import Access


def server_url(access: Access) -> str:
    """With a scheme, and without a slash at the end. It may have a path, as behind a gateway."""
    endpoint, user = access.endpoint, access.user
    mentions_tls = (
        endpoint.certificate_authority
        or endpoint.certificate_authority_data
        or endpoint.insecure_skip_tls_verify
        or user.client_certificate
        or user.client_certificate_data
    )
    url = _parse(endpoint.server, "https" if mentions_tls else "http", "the kubeconfig's server")
    if "@" in url.netloc:
        raise UsageError("the kubeconfig's server has a user name in its URL; move it to the user's entry")
    return f"{url.scheme}://{url.netloc}{url.path.rstrip('/')}"


def proxy_url(server: str, configured: str) -> str | None:
    """The kubeconfig's `proxy-url`, or else the environment's proxy unless the server is exempt from it."""
    if configured:
        return _parse(configured, "http", "the kubeconfig's proxy-url").geturl()
    url = urlsplit(server)
    variable = f"{url.scheme.upper()}_PROXY"
    if not (proxy := _environment(variable)):
        return None
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    exemptions = ["localhost", "127.0.0.0/8", "::1", *_environment("NO_PROXY").lower().split(",")]
    if any(_exempts(exemption.strip(), host, port) for exemption in exemptions):
        return None
    return _parse(proxy, "http", variable).geturl()


def _environment(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _parse(text: str, default_scheme: str, origin: str) -> SplitResult:
    """An error never shows the URL, which may hold a password."""
    try:
        url = urlsplit(text if "://" in text else f"{default_scheme}://{text}")
        usable = url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise UsageError(f"{origin} is not a URL with a host and a valid port")
    if url.scheme not in ("http", "https"):
        raise UsageError(f"{origin} uses {url.scheme!r}; only http and https are supported")
    return url


def _exempts(exemption: str, host: str, port: int) -> bool:
    """An entry is `*`, an address, a network, a domain, or `.domain` for its subdomains; each may name a port."""
    name = exemption.removesuffix(f":{port}").strip("[]")
    try:
        return ip_address(host) in ip_network(name, strict=False)
    except ValueError:
        domain = name.removeprefix("*").removeprefix(".")
        return name in ("*", host) or (bool(domain) and host.endswith(f".{domain}"))
