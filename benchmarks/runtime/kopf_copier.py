"""The same operator for kopf, in the style that HANDLERS names. It runs in kopf's own environment."""

import os

import kopf

ECHOES = ("benchmark.trimtab.dev", "v1", "echoes")


async def copy(spec, status, patch, **_):
    if status.get("text") != spec["text"]:
        patch.status["text"] = spec["text"]


if os.environ["HANDLERS"] == "event":
    kopf.on.event(*ECHOES)(copy)
else:
    kopf.on.create(*ECHOES)(copy)
    kopf.on.update(*ECHOES)(copy)
