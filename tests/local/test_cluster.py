"""The commands as a user types them. The tests share one cluster, and each leaves it running."""

import json
import os
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from trimtab.kafka_users.api import KafkaUser
from trimtab.local.ports import fetch
from trimtab.local.process import Process
from trimtab.runtime.files import cache_home

TOUR = Path(__file__).parents[2] / "examples/tour.py"


class User:
    def __init__(self, home):
        self.home = home
        self.cluster = home / ".local/state/trimtab/cluster"
        self.env = {name: value for name, value in os.environ.items() if name not in ("XDG_STATE_HOME", "KUBECONFIG")}
        self.env |= {
            "HOME": str(home),
            "XDG_CACHE_HOME": str(cache_home().parent),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }

    def run(self, command, status=0):
        done = subprocess.run(command, shell=True, env=self.env, cwd=self.home, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def kubectl(self, arguments):
        return self.run(f'eval "$(trimtab env)" && kubectl {arguments}').stdout

    def status(self, field, status=0):
        return {each["name"]: each[field] for each in json.loads(self.run("trimtab status -o json", status).stdout)}

    def processes(self):
        everybody = psutil.process_iter(["cwd"])
        return {each.pid for each in everybody if Path(each.info["cwd"] or "").is_relative_to(self.cluster)}


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("home") / "a user's home")
    (user.home / ".kube").mkdir(parents=True)
    (user.home / ".kube/config").write_text("mine")
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(user.run, ["trimtab up"] * 2))
        yield user
    finally:
        user.run("trimtab down")


def test_concurrent_and_repeated_ups_make_one_cluster(user):
    pids = user.status("pid")
    user.run("trimtab up")
    assert user.status("pid") == pids
    assert user.processes() == set(pids.values())


def test_the_cluster_is_its_owners_alone(user):
    assert stat.S_IMODE(user.cluster.stat().st_mode) == 0o700
    assert (user.home / ".kube/config").read_text() == "mine"
    listeners = {
        name: [each.laddr.ip for each in psutil.Process(pid).net_connections() if each.status == psutil.CONN_LISTEN]
        for name, pid in user.status("pid").items()
    }
    assert listeners.pop("etcd") == []
    assert all(set(hosts) == {"127.0.0.1"} for hosts in listeners.values())
    ports, ca = user.status("port"), user.cluster / "ca.crt"
    assert fetch(ports["kube-scheduler"], "/healthz", ca) == "ok"
    assert not any(fetch(port, "/metrics", ca) for name, port in ports.items() if name.startswith("kube-"))


def test_an_operator_has_an_identity_of_its_own(user):
    assert "system:serviceaccount:trimtab-system:queue" in user.kubectl(
        f'auth whoami --kubeconfig="{user.cluster}/queue.kubeconfig"'
    )


def test_the_tour_shows_jobs_that_wait_and_an_event_that_is_routed(user):
    lines = [line.split() for line in user.run(f'python "{TOUR}"').stdout.splitlines()]
    assert ["shipping", "received", '{"order":', "1}"] in lines and ["fraud-check", "received", "nothing"] in lines
    story = [tuple(words[2:4]) for words in lines if words[1:2] == ["s"]]
    assert {name for name, state in story if state == "finished"} == {"train", "evaluate", "hotfix"}
    waited = [name for name, state in story if state == "waiting"]
    assert waited and all(story.index((name, "waiting")) < story.index((name, "admitted")) for name in waited)


def test_up_starts_what_died_and_nothing_else(user):
    pids = user.status("pid")
    victims = {"etcd", "simulated-nodes"}
    for name in victims:
        Process(name, user.cluster).kill()
    assert {name for name, state in user.status("state", status=1).items() if state == "stopped"} == victims
    user.run("trimtab up")
    assert {name for name, pid in user.status("pid").items() if pid != pids[name]} == victims


def test_a_faulty_configuration_is_reported_and_not_kept(user):
    header = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"
    (user.home / "bad.yaml").write_text(header + "noSuchSetting: 1\n")
    assert "noSuchSetting" in user.run("trimtab up --config bad.yaml", status=1).stderr
    user.run("trimtab up")
    (user.home / "good.yaml").write_text(header + "integrations: {frameworks: [batch/job], labelKeysToCopy: [team]}\n")
    user.run("trimtab up --config good.yaml")
    assert "labelKeysToCopy" in user.kubectl("get configmap trimtab-queue -n kueue-system -o yaml")


def test_data_and_ports_survive_down_and_up_and_a_taken_port_is_replaced(user):
    user.kubectl("create deployment kept --image=none")
    user.kubectl("config set-context --current --namespace=kube-public")
    ports = user.status("port")
    user.run("trimtab down")
    assert not user.processes()
    with socket.create_server(("127.0.0.1", ports["kube-scheduler"])):
        user.run("trimtab up")
    assert {name for name, port in user.status("port").items() if port != ports[name]} == {"kube-scheduler"}
    assert "kube-public" in user.kubectl("config get-contexts")
    user.kubectl("rollout status deployment/kept --namespace=default --timeout=100s")


def test_kafka_is_added_kept_and_taken_away(user):
    user.run("trimtab up --kafka")
    metadata = {"name": "a", "namespace": "kafka", "labels": {"strimzi.io/cluster": "local"}}
    spec = {"authentication": {"type": "scram-sha-512"}}
    manifest = {"apiVersion": KafkaUser.api.api_version, "kind": "KafkaUser", "metadata": metadata, "spec": spec}
    (user.home / "user.json").write_text(json.dumps(manifest))
    user.kubectl("apply -f user.json")
    user.kubectl("wait -f user.json --for=condition=Ready --timeout=100s")
    user.run("trimtab up")
    assert user.status("state")["kafka"] == "ready"
    assert "STRIMZI_KAFKA_BOOTSTRAP_SERVERS" in user.run("trimtab env").stdout
    user.run("trimtab up --no-kafka")
    assert not {"kafka", "kafka-users"} & user.status("state").keys()
    assert user.processes() == set(user.status("pid").values())


def test_without_a_cluster_the_commands_say_so(tmp_path):
    user = User(tmp_path)
    assert "Nothing is running" in user.run("trimtab down").stderr
    assert user.run("trimtab env", status=1).stdout == ""
    assert "run `trimtab up`" in user.run("trimtab status", status=1).stderr


@pytest.mark.parametrize(("content", "complaint"), [('{"version": 2, "ports": []}', "version 2"), ("{", "damaged")])
def test_state_that_cannot_be_read_is_refused_and_left_as_it_is(tmp_path, content, complaint):
    user = User(tmp_path)
    user.cluster.mkdir(parents=True)
    (user.cluster / "state.json").write_text(content)
    assert complaint in user.run("trimtab up", status=1).stderr
    user.run("trimtab down")
    assert (user.cluster / "state.json").read_text() == content
