"""KafkaUsers with passwords and certificates, which are made, edited, rotated and deleted."""

import asyncio
from base64 import b64decode

from tests.chaos.invariants import ROTATE
from tests.chaos.load.base import Load, is_ready
from tests.chaos.replicas import USERS_NAMESPACE
from tests.kafka_users.samples import binding, manifest, rule

USERS = f"/apis/kafka.strimzi.io/v1/namespaces/{USERS_NAMESPACE}/kafkausers"
SECRETS = f"/api/v1/namespaces/{USERS_NAMESPACE}/secrets"
SCRAM, TLS = "scram-sha-512", "tls"
POPULATION = 8


class UserLoad(Load):
    pause = 0.5
    probe = f"{USERS}/probe"
    collections = (USERS, SECRETS)

    def __init__(self, api, seed, broker):
        super().__init__(api, seed)
        self._broker = broker
        self._rotated, self._seen = set(), set()

    async def set_up(self):
        await self.api.send("POST", USERS, manifest("probe", SCRAM, acls=[rule("probe", "Read")]))
        self._users, self._secrets = self.follow(USERS), self.follow(SECRETS)

    def step(self):
        self._rotated |= {(name, when) for name, secret in self._secrets.items() if (when := _note(secret, "replaced"))}
        self._seen.update(self._users)
        if self.winding_down:
            # The garbage collector's part. A Secret is made before the ledger knows its user, and may outlive both.
            for name in self._seen.difference(self._users).intersection(self._secrets):
                yield "DELETE", f"{SECRETS}/{name}"
            return
        names, acls = sorted(self._users.keys() - {"probe"}), [rule(self.new_name("topic"), "Read")]
        if len(names) < POPULATION:
            yield "POST", USERS, manifest(self.new_name("user"), self.random.choice((SCRAM, SCRAM, TLS)), acls=acls)
            return
        name = self.random.choice(names)
        yield self.random.choice(
            [
                ("PATCH", f"{USERS}/{name}", {"spec": {"authorization": {"acls": acls}}}),
                ("PATCH", f"{SECRETS}/{name}", {"metadata": {"annotations": {ROTATE: "true"}}}),
                ("DELETE", f"{USERS}/{name}"),
            ]
        )

    def tally(self):
        return {"credentials rotated": len(self._rotated)}

    async def unsettled(self):
        """Kafka and the Secrets hold what the KafkaUsers say and no more, and each credential opens Kafka."""
        users, secrets = await self.items(USERS), await self.items(SECRETS)
        secrets = {name: secret for name, secret in secrets.items() if "ownerReferences" in secret["metadata"]}
        left = [name for name, user in users.items() if not is_ready(user)]
        left += [f"the Secret {name}" for name in users.keys() ^ secrets.keys()]
        left += [f"the rotation of {name}" for name, secret in secrets.items() if _note(secret, "rotate")]
        return left or await asyncio.to_thread(self._differences_in_kafka, users, secrets)

    def _differences_in_kafka(self, users, secrets):
        acls, passwords, refused = set(), set(), []
        for name, user in users.items():
            by_password = user["spec"]["authentication"]["type"] == SCRAM
            passwords |= {name} if by_password else set()
            [acl] = user["spec"]["authorization"]["acls"]
            acls.add(binding(name if by_password else f"CN={name}", "READ", acl["resource"]["name"]))
            data = {key: b64decode(value) for key, value in secrets[name]["data"].items()}
            refused += [] if self._broker.logs_in(name, data) else [f"the login of {name}"]
        return [*refused, *(acls ^ self._broker.acls()), *(passwords ^ self._broker.passwords())]

    async def mark_the_end(self):
        await self.api.send("POST", USERS, manifest("last", None))
        await self.api.send("POST", SECRETS, {"metadata": {"name": "end"}})


def _note(secret, name):
    return secret["metadata"].get("annotations", {}).get(f"trimtab.dev/{name}")
