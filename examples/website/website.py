"""A complete operator: `trimtab run examples/website/website.py`."""

from typing import Annotated

from trimtab import Column, Context, Controller, LabelSelector, Meta, Model, ObjectMeta, Resource, Status, Waiting
from trimtab.kube.builtin.apps import Deployment, DeploymentSpec
from trimtab.kube.builtin.core import ConfigMap
from trimtab.kube.builtin.pods import Container, EnvVar, PodSpec, PodTemplateSpec


class WebsiteSpec(Model):
    image: str
    settings: Annotated[str, Meta(description="The ConfigMap that becomes the server's environment.")]
    replicas: Annotated[int, Meta(ge=0), Column] = 1


class WebsiteStatus(Status):
    available: Annotated[int, Column] = 0


class Website(Resource, api="web.example/v1"):
    """A web server that is rolled out again whenever its settings change."""

    spec: WebsiteSpec
    status: WebsiteStatus | None = None


websites = Controller(Website, owns=[Deployment], watches=[ConfigMap], ready=["Configured", "Deployed"])


@websites.reconcile
async def serve(site: Website, ctx: Context[Website]) -> None:
    with ctx.condition("Configured"):
        settings = ctx.require(ConfigMap, site.spec.settings)
    with ctx.condition("Deployed"):
        web = await ctx.apply(deployment(site, settings))
        ctx.status.available = web.status.available_replicas
        if not web.rolled_out:
            raise Waiting("RollingOut", "not all replicas are up to date and available")


def deployment(site: Website, settings: ConfigMap) -> Deployment:
    labels = {"web.example/website": site.uid}
    env = tuple(EnvVar(name=name, value=value) for name, value in sorted(settings.data.items()))
    server = Container(name="server", image=site.spec.image, env=env)
    pods = PodTemplateSpec(metadata=ObjectMeta(labels=labels), spec=PodSpec(containers=(server,)))
    spec = DeploymentSpec(replicas=site.spec.replicas, selector=LabelSelector(match_labels=labels), template=pods)
    return Deployment(metadata=ObjectMeta(name=site.name), spec=spec)
