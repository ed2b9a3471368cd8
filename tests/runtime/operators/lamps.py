"""An operator whose kind has two shapes, with a child, a finalizer and webhooks."""

import os

from trimtab import (
    Controller,
    Conversion,
    Denied,
    Election,
    Model,
    ObjectMeta,
    Operator,
    Resource,
    Settings,
    Status,
    mutating,
    validating,
)
from trimtab.kube.builtin.core import ConfigMap

GROUP = os.environ.get("LAMPS_GROUP", "lamps.example")


class OldSpec(Model):
    color: str


class OldStatus(Status):
    showing: str = ""


class OldLamp(Resource, api=f"{GROUP}/v1", kind="Lamp"):
    spec: OldSpec
    status: OldStatus | None = None


def renamed(*moves):
    def convert(lamp):
        for part, before, after in moves:
            if before in lamp.get(part, {}):
                lamp[part][after] = lamp[part].pop(before)

    return convert


class LampSpec(Model):
    colour: str


class LampStatus(Status):
    shown: str = ""


up = renamed(("spec", "color", "colour"), ("status", "showing", "shown"))
down = renamed(("spec", "colour", "color"), ("status", "shown", "showing"))


class Lamp(Resource, api=f"{GROUP}/v2", conversions=(Conversion("v1", OldLamp, up, down),)):
    spec: LampSpec
    status: LampStatus | None = None


lamps = Controller(Lamp, owns=[ConfigMap], ready=[])


@lamps.reconcile
async def shine(lamp, ctx):
    await ctx.apply(ConfigMap(metadata=ObjectMeta(name=lamp.name), data={"colour": lamp.spec.colour}))
    ctx.status.shown = lamp.spec.colour + os.environ.get("REPLICA", "")
    ctx.event("Lit", "the lamp is on")


@lamps.finalizer("lamps.example/off")
async def switch_off(lamp, ctx):
    ctx.log.info("switched off")


@mutating(Lamp)
async def lower_case(review):
    review.draft["spec"]["colour"] = review.obj.spec.colour.lower()


@validating(Lamp)
async def not_black(review):
    if review.obj.spec.colour == "black":
        raise Denied("spec.colour: black gives no light")


buckets = int(os.environ.get("BUCKETS", 0)) or None
election = Election(GROUP, duration=4, renew_deadline=3, retry_period=0.3, buckets=buckets)
operator = Operator(
    lamps,
    *([] if buckets else [lower_case, not_black]),
    name=GROUP.partition(".")[0],
    settings=Settings(election=election, secure_metrics=True),
)
