import pytest

from trimtab import Controller, Denied, ObjectMeta, Operator, Scope, Settings, UsageError, validating
from trimtab.kube.builtin.core import ConfigMap
from trimtab.testing import eventually


def operator_of(namespace, *parts, **settings):
    return Operator(*parts, scopes={ConfigMap: Scope(namespace)}, settings=Settings(election=None, **settings))


async def test_an_operator_that_changes_a_cached_object_fails_its_test(run_operator, client, namespace):
    maps = Controller(ConfigMap)

    @maps.reconcile
    async def scribble(config, ctx):
        config.metadata.labels["seen"] = "yes"

    running = await run_operator(operator_of(namespace, maps))
    await client.create(ConfigMap(metadata=ObjectMeta(name="a", namespace=namespace)))
    await eventually(lambda: running.cluster.cache.get(ConfigMap, "a", namespace).metadata.labels)
    with pytest.raises(AssertionError, match=f"ConfigMap {namespace}/a was changed in place"):
        await running.stop()


async def test_what_keeps_an_operator_from_starting_is_raised(run_operator, namespace):
    with pytest.raises(UsageError, match="nowhere"):
        await run_operator(operator_of(namespace, Controller(ConfigMap), probes="nowhere"))


@pytest.fixture
def no_webhook_is_left(plane):
    yield
    assert "trimtab-refuser" not in plane.kubectl("get", "validatingwebhookconfigurations", "-oname")


async def test_webhooks_end_with_the_test(no_webhook_is_left, run_operator, plane):
    @validating(ConfigMap)
    async def refuse(review):
        raise Denied("no")

    await run_operator(Operator(refuse, name="refuser", settings=Settings(election=None)))
    assert "trimtab-refuser" in plane.kubectl("get", "validatingwebhookconfigurations", "-oname")


async def test_a_process_gets_the_plane_and_its_log_is_kept(trimtab_run):
    process = trimtab_run("no-such-operator")
    await eventually(lambda: process.exit_code, equals=1)
    assert "no-such-operator" in process.output()
