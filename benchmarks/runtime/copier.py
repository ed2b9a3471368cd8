"""The operator that is measured, with every setting at its default."""

from trimtab import BareStatus, Context, Controller, Model, Resource


class EchoSpec(Model):
    text: str


class EchoStatus(BareStatus):
    text: str = ""


class Echo(Resource, api="benchmark.trimtab.dev/v1", plural="echoes"):
    spec: EchoSpec
    status: EchoStatus | None = None


echoes = Controller(Echo)


@echoes.reconcile
async def copy(echo: Echo, ctx: Context[Echo]) -> None:
    ctx.status.text = echo.spec.text
