"""Who is calling an aggregated API: the user that the API server vouches for, or the owner of a bearer token."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import unquote

import msgspec
from aiohttp import web

from trimtab import Access, bearer_token
from trimtab.kube.builtin.cluster import UserInfo
from trimtab.kube.builtin.core import ConfigMap


@dataclass(frozen=True)
class FrontProxy:
    """The API server as a client. It proves itself with a certificate, and names the user in headers."""

    authority: str
    names: tuple[str, ...]
    user_headers: tuple[str, ...]
    group_headers: tuple[str, ...]
    extra_prefixes: tuple[str, ...]

    @classmethod
    def described_by(cls, published: ConfigMap | None) -> FrontProxy | None:
        """None where the API server has no aggregation layer."""
        data = published.data if published else {}
        if not (authority := data.get("requestheader-client-ca-file")):
            return None
        lists = ("allowed-names", "username-headers", "group-headers", "extra-headers-prefix")
        values = (msgspec.json.decode(data.get(f"requestheader-{name}") or "[]") or () for name in lists)
        return cls(authority, *map(tuple, values))

    async def caller(self, request: web.BaseRequest, access: Access) -> UserInfo | None:
        if self._has_sent(request):
            return self._named_in(request)
        return await access.authenticate(bearer_token(request.headers))

    def _has_sent(self, request: web.BaseRequest) -> bool:
        """The handshake has checked any certificate against the authority. Without one, headers prove nothing."""
        certificate = request.get_extra_info("peercert")
        if not certificate:
            return False
        common_names = {value for part in certificate["subject"] for name, value in part if name == "commonName"}
        return not self.names or not common_names.isdisjoint(self.names)

    def _named_in(self, request: web.BaseRequest) -> UserInfo | None:
        headers = request.headers
        username = next(filter(None, map(headers.get, self.user_headers)), None)
        extra = {
            unquote(name[len(prefix) :].lower()): tuple(headers.getall(name))
            for name in headers
            for prefix in self.extra_prefixes
            if name.lower().startswith(prefix.lower())
        }
        groups = tuple(group for name in self.group_headers for group in headers.getall(name, ()))
        return UserInfo(username=username, groups=groups, extra=extra) if username else None
