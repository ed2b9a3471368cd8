"""The kind and the controller that the runtime's tests share."""

from typing import Annotated

from trimtab import Controller, Model, ObjectMeta, Opaque, Resource, Schema, Scope, Status

UNCHECKED = Schema({"type": None, "format": None, "x-kubernetes-preserve-unknown-fields": True})


class WidgetSpec(Model):
    size: Annotated[int, UNCHECKED] = 0
    """The server takes any value here, so that a test can store one that does not fit."""
    parts: tuple[str, ...] = ()


class WidgetStatus(Status):
    size: int | None = None
    note: str = ""


class Widget(Resource, api="runtime.example/v1"):
    spec: Annotated[WidgetSpec, Opaque] = WidgetSpec()
    status: Annotated[WidgetStatus, Opaque] | None = None


class Copier(Controller):
    """Copies the size to the status, runs `then`, and remembers the object that each pass was given."""

    def __init__(self, then=None, kind=Widget, **options):
        super().__init__(kind, **options)
        self.passes = []

        @self.reconcile
        async def copy(widget, ctx):
            self.passes.append(widget)
            ctx.status.size = widget.spec.size
            if then:
                await then(widget, ctx)

    def count(self, name="a"):
        return sum(widget.name == name for widget in self.passes)


class Objects:
    """What a user does to the objects of one kind in one namespace."""

    def __init__(self, client, kind, namespace):
        self.client, self.kind, self.namespace = client, kind, namespace

    async def create(self, name="a", **fields):
        metadata = {"name": name, "namespace": self.namespace} | fields.pop("metadata", {})
        return await self.client.create_from(self.kind, fields | {"metadata": metadata})

    async def get(self, name="a"):
        return await self.client.find(self.kind, name, self.namespace)

    async def edit(self, name="a", **patch):
        subresource = "status" if "status" in patch else ""
        return await self.client.patch(self.kind, name, self.namespace, patch, subresource=subresource)

    async def delete(self, name="a"):
        await self.client.delete(self.kind(metadata=ObjectMeta(name=name, namespace=self.namespace)))

    async def names(self):
        return [obj.name for obj in await self.client.list(self.kind, Scope(self.namespace))]

    async def size(self, name="a"):
        return (await self.get(name)).status.size

    async def note(self, name="a"):
        return (await self.get(name)).status.note

    async def conditions(self, name="a"):
        return {each.type: (each.status, each.reason) for each in (await self.get(name)).status.conditions}

    async def ready(self, name="a"):
        return (await self.conditions(name))["Ready"]


def writes(proxy, path=""):
    return [request for request in proxy.seen(path=path) if request.method != "GET"]


def lists(proxy, plural="widgets"):
    """Those that fetch the objects, and not just the server's newest version."""
    requests = proxy.seen(method="GET", path=f"/{plural}$", watch=False)
    return [request for request in requests if request.query.get("limit") != "1"]
