"""What the loads share. Each acts on what it sees, so a request that fails, or ends in doubt, needs no retry."""

import asyncio
import itertools
import random
from contextlib import suppress

import aiohttp

from trimtab import KubeError

FAILURES = (KubeError, aiohttp.ClientError, TimeoutError)


class Load:
    """Each has `set_up`, a `step` that yields requests, a `tally`, and `unsettled`, for what has yet to converge.

    `probe` is the path of an object whose status the leader restores.
    """

    pause = 0.25
    probe = ""

    def __init__(self, api, seed):
        self.api = api
        self.random = random.Random(f"{seed} {type(self).__name__}")
        self.winding_down = False
        self._numbers = itertools.count()

    async def run(self):
        while True:
            await asyncio.gather(*map(self.attempt, self.step()), asyncio.sleep(self.pause))

    async def attempt(self, request):
        with suppress(*FAILURES):
            await self.api.send(*request)

    async def make_work(self):
        """Gives the leader something to write at once."""
        await self.attempt(("PATCH", f"{self.probe}/status", {"status": {"conditions": None}}))

    def follow(self, collection):
        """A dictionary by name that stays current."""
        objects = {}

        def observe(obj, gone):
            objects[obj["metadata"]["name"]] = obj
            if gone:
                del objects[obj["metadata"]["name"]]

        self.api.follow(collection, dict, observe)
        return objects

    async def items(self, collection):
        return {obj["metadata"]["name"]: obj for obj in (await self.api.call("GET", collection))["items"]}

    def new_name(self, prefix):
        return f"{prefix}-{next(self._numbers)}"


def is_ready(obj, condition="Ready"):
    """For the present spec."""
    status = obj.get("status", {})
    holding = any((each["type"], each["status"]) == (condition, "True") for each in status.get("conditions", ()))
    return holding and status.get("observedGeneration") == obj["metadata"]["generation"]
