"""Asking the API server who a caller is, and what they may do."""

from __future__ import annotations

import asyncio
import hashlib
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from aiohttp import web

from trimtab.kube.builtin.cluster import SubjectAccessReview, TokenReview, UserInfo
from trimtab.kube.client import Client
from trimtab.kube.errors import KubeError
from trimtab.kube.model import Json, encode
from trimtab.kube.resource import Api
from trimtab.kube.transport import write_fence
from trimtab.runtime.logs import get_logger

log = get_logger("access")

REMEMBER_SECONDS = 10
REMEMBERED = 4096
MAX_TOKEN = 16384
MOST_OPEN_REVIEWS = 64

Answer = TypeVar("Answer", bound=TokenReview | SubjectAccessReview)


def on_resource(verb: str, api: Api, namespace: str = "", name: str = "", subresource: str = "") -> Json:
    """An action on objects, for `Access.allows`."""
    attributes = {"verb": verb, "group": api.group, "version": api.version, "resource": api.plural}
    return {"resourceAttributes": attributes | {"namespace": namespace, "name": name, "subresource": subresource}}


def on_path(verb: str, path: str) -> Json:
    """An action on a path such as `/metrics`, for `Access.allows`."""
    return {"nonResourceAttributes": {"verb": verb, "path": path}}


def bearer_token(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class Access:
    """Each answer stands for ten seconds, and callers who ask the same thing at once share one review."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._answers = OrderedDict[bytes, tuple[float, asyncio.Task[Any]]]()
        self._open = asyncio.Semaphore(MOST_OPEN_REVIEWS)

    async def authenticate(self, token: str, audiences: Sequence[str] = ()) -> UserInfo | None:
        """The token's owner, or None. Without `audiences` it must be meant for the API server."""
        if not token or len(token) > MAX_TOKEN or not token.isascii():
            return None
        status = (await self._ask(TokenReview, {"token": token, "audiences": list(audiences)})).status
        # An authenticator that knows nothing of audiences accepts a token and names none.
        meant_for_us = not audiences or not set(audiences).isdisjoint(status.audiences)
        return status.user if status.authenticated and meant_for_us else None

    async def allows(self, user: UserInfo, action: Json) -> bool:
        spec = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra, **action}
        return (await self._ask(SubjectAccessReview, spec)).status.allowed

    async def require(self, request: web.BaseRequest, action: Json) -> UserInfo:
        """The caller of an HTTP request, by its bearer token. Raises the 401, 403 or 503 to answer with."""
        try:
            if not (user := await self.authenticate(bearer_token(request.headers))):
                raise web.HTTPUnauthorized(
                    text="a valid bearer token is needed", headers={"WWW-Authenticate": "Bearer"}
                )
            if not await self.allows(user, action):
                raise web.HTTPForbidden(text=f"{user.username} lacks the right to do this")
        except KubeError as error:
            log.error("a caller's rights cannot be checked", error=str(error))
            raise web.HTTPServiceUnavailable(text="the caller's rights cannot be checked now") from error
        return user

    async def _ask(self, kind: type[Answer], spec: Json) -> Answer:
        async def review() -> Answer:
            write_fence.set(None)  # a review stores nothing
            async with self._open:
                return await self._client.create_from(kind, {"spec": spec})

        answer: Answer = await asyncio.shield(self._shared(hashlib.sha256(encode(spec)).digest(), review))
        return answer

    def _shared(self, key: bytes, review: Callable[[], Coroutine[None, None, Answer]]) -> asyncio.Task[Answer]:
        expires, task = self._answers.get(key, (0.0, None))
        if task is None or expires < time.monotonic() or (task.done() and (task.cancelled() or task.exception())):
            task = asyncio.create_task(review())
            self._answers.pop(key, None)
            self._answers[key] = time.monotonic() + REMEMBER_SECONDS, task
            if len(self._answers) > REMEMBERED:
                self._answers.popitem(last=False)
        return task
