from trimtab.kafka_users.why import why_user


async def test_why_tells_what_differs_and_what_failed(site, client):
    async def why(name, environment=None):
        return await why_user(client, name, site.namespace, site.environment() if environment is None else environment)

    await site.start()
    password = (await site.ready("app"))["password"].decode()
    await site.logs_in("app")
    assert (await why("app")).state == "Ready"
    assert "STRIMZI_KAFKA_BOOTSTRAP_SERVERS" in (await why("app", {})).caveats[0]

    reference = {"valueFrom": {"secretKeyRef": {"name": "absent", "key": "password"}}}
    site.create("broken")
    site.edit("broken", spec={"authentication": {"type": "scram-sha-512", "password": reference}})
    failure = await site.settled("broken", "NotReady", "absent")
    assert (await why("broken")).text().splitlines()[1] == failure["message"]

    await site.operator.stop()
    site.edit("app", spec={"quotas": {"producerByteRate": 1024}})
    behind = await why("app")
    assert (behind.state, behind.sections[0].lines) == ("Pending", ("add quota: User:app producer_byte_rate 1024",))
    assert password not in behind.text()
