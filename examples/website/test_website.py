from examples.website.website import Website, WebsiteSpec, websites
from trimtab import ObjectMeta, Operator, find_condition
from trimtab.kube.builtin.apps import Deployment
from trimtab.kube.builtin.core import ConfigMap
from trimtab.testing import eventually


async def test_a_website_waits_for_its_settings_and_follows_them(run_operator, client, namespace):
    async def reason():
        site = await client.get(Website, "shop", namespace)
        return find_condition(site.status.conditions, "Ready").reason

    async def greeting():
        web = await client.get(Deployment, "shop", namespace)
        return web.spec.template.spec.containers[0].env[0].value

    await run_operator(Operator(websites))
    shop = ObjectMeta(name="shop", namespace=namespace)
    await client.create(Website(metadata=shop, spec=WebsiteSpec(image="nginx", settings="shop")))
    await eventually(reason, equals="ConfigMapNotFound")

    await client.apply(ConfigMap(metadata=shop, data={"GREETING": "hello"}))
    await eventually(reason, equals="RollingOut")

    # No controller runs on the test's API server, so we play the Deployment's.
    done = dict.fromkeys(["observedGeneration", "replicas", "updatedReplicas", "readyReplicas", "availableReplicas"], 1)
    await client.patch(Deployment, "shop", namespace, {"status": done}, subresource="status")
    await eventually(reason, equals="Ready")

    await client.apply(ConfigMap(metadata=shop, data={"GREETING": "welcome"}))
    await eventually(greeting, equals="welcome")
    await eventually(reason, equals="RollingOut")
