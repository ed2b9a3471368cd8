"""Why a KafkaUser is not Ready, and how Kafka and its Secret differ from its spec."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import closing

from trimtab import Client, Forbidden, KubeError, UsageError
from trimtab.kafka_users.admin import Admin
from trimtab.kafka_users.api import PAUSE, KafkaUser, KafkaUserStatus
from trimtab.kafka_users.settings import read_settings
from trimtab.kafka_users.survey import Step, Survey
from trimtab.kube.explanation import Explanation, Section

_BOOTSTRAP = "STRIMZI_KAFKA_BOOTSTRAP_SERVERS"


async def why_user(
    client: Client, name: str, namespace: str, environment: Mapping[str, str] = os.environ
) -> Explanation:
    """Kafka is asked only if `environment`, which holds the operator's variables, says where it is."""
    user = await client.get(KafkaUser, name, namespace)
    if not environment.get(_BOOTSTRAP):
        return explain_user(user, None, f"Kafka itself: set {_BOOTSTRAP} and the operator's other variables to compare")
    try:
        settings = read_settings({"STRIMZI_NAMESPACE": namespace, **environment}, need_ca=False)
        with closing(Admin(settings.endpoint, acls=settings.acls_supported)) as admin:
            return explain_user(user, (await Survey.take(client, admin, settings)).steps_for(user))
    except Forbidden as error:
        return explain_user(user, None, f"Your rights are too narrow to compare it with Kafka: {error}")
    except (KubeError, UsageError) as error:
        return explain_user(user, None, f"Kafka itself: {error}")


def explain_user(user: KafkaUser, steps: Sequence[Step] | None, caveat: str | None = None) -> Explanation:
    """`steps` is None if Kafka could not be looked at."""
    status = user.status or KafkaUserStatus()
    said = {each.type: each.message or each.reason for each in status.conditions if each.status == "True"}
    obstacle = next((step.detail for step in steps or () if step.action in ("fail", "skip")), None)
    differences = [f"{step.action} {step.target}: {step.detail}" for step in steps or () if not obstacle]
    if user.paused:
        state, summary = "Paused", f"The annotation {PAUSE} keeps the operator away from it"
    elif "NotReady" in said:
        state, summary = "NotReady", said["NotReady"]
    elif "Ready" not in said or status.observed_generation != user.metadata.generation:
        state, summary = "Pending", obstacle or "No operator has acted on its present spec"
    elif differences or obstacle:
        state, summary = "Differs", obstacle or "It was Ready, but Kafka or its Secret no longer matches its spec"
    else:
        secret = f", with its credentials in the Secret {status.secret}" if status.secret else ""
        state, summary = "Ready", f"It is {status.username} in Kafka{secret}"
    return Explanation(
        subject=f"KafkaUser {user.key}",
        state=state,
        summary=summary,
        sections=(
            *Section.of("In the way", [obstacle] if obstacle and obstacle not in summary and not user.paused else []),
            *Section.of("The operator has yet to", differences, most=50),
            *Section.of("Warning", [said["Warning"]] if "Warning" in said else []),
        ),
        caveats=(caveat,) if caveat else (),
    )
