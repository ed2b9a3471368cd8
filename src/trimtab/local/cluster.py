"""The local cluster: a control plane, simulated nodes and the operators, which outlive the command that starts them."""

from __future__ import annotations

import socket
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from trimtab.kube.builtin.core import ConfigMap, Namespace
from trimtab.kube.errors import AlreadyExists, UsageError
from trimtab.kube.model import Model
from trimtab.kube.resource import ObjectMeta
from trimtab.kube.yaml import dump_documents, load_documents
from trimtab.local.kafka import Kafka
from trimtab.local.locks import locked
from trimtab.local.operators import LocalOperator, is_working
from trimtab.local.plane import PROGRAMS, SERVER, ControlPlane
from trimtab.local.ports import free_port
from trimtab.local.process import Process
from trimtab.local.progress import say
from trimtab.local.state import State, read_state, write_state
from trimtab.queue.config import DEFAULT_NAMESPACE
from trimtab.runtime.files import private_directory, state_home, write_private

NODES = ("simulated-1", "simulated-2", "simulated-3")
KAFKA_NAMESPACE = "kafka"
_KAFKA_USERS = "kafka-users"
# Without the controller that watches heartbeats, simulated nodes need none, and stay Ready while the machine sleeps.
_CONTROLLERS = ("*", "-node-lifecycle-controller")
_NODE_SIMULATOR = LocalOperator("simulated-nodes", ["trimtab.local.simulated_nodes:operator"])


class Component(Model):
    name: str
    state: Literal["ready", "not ready", "stopped"]
    pid: int | None
    port: int | None
    log: str


class LocalCluster:
    """All that it has is in `directory`, which only its owner can read."""

    def __init__(self, directory: Path | None = None) -> None:
        self.directory = (directory or state_home() / "cluster").resolve()
        self.bin = self.directory / "bin"
        """Holds kubectl and nothing else, so that it can go on `PATH`."""
        self.kafka = Kafka(self.directory / "kafka", lasting=True)

    def up(self, *, queue_config: Path | None = None, kafka: bool | None = None) -> None:
        """Starts whatever is not running, and returns when all is ready. Choices that work are kept for later runs."""
        private_directory(self.directory)
        with self._exclusively():
            state = read_state(self.directory)
            config = state.queue_config if queue_config is None else _read(queue_config)
            kafka = state.kafka if kafka is None else kafka
            operators = [_NODE_SIMULATOR, self._queue(config), self._eventing()]
            names = [operator.name for operator in operators] + ([_KAFKA_USERS] if kafka else [])
            self._assign_ports(state, [*PROGRAMS[1:], *names])
            self._start(state, operators, kafka)
            _publish_queue_config(self._plane(state), config)
            write_state(self.directory, replace(state, queue_config=config, kafka=kafka))

    def down(self) -> list[str]:
        """Stops every process, and returns the names of those that were running. It needs no readable state."""
        if not self.directory.is_dir():
            return []
        with self._exclusively():
            return self._stop_all()

    def status(self) -> list[Component]:
        """etcd is asked through the API server, so it is not ready while that is stopped."""
        state = self._existing_state()
        return [
            Component(
                name=process.name,
                state="stopped" if not process.running else "ready" if is_ready() else "not ready",
                pid=process.pid,
                port=state.ports.get(process.name),
                log=str(process.log),
            )
            for process, is_ready in self._checks(state)
        ]

    def plane(self) -> ControlPlane:
        return self._plane(self._existing_state())

    def has_kafka(self) -> bool:
        return self._existing_state().kafka

    def environment(self) -> dict[str, str]:
        """What points kubectl and trimtab's own commands at this cluster."""
        kafka = self.kafka.environment(KAFKA_NAMESPACE) if self.has_kafka() else {}
        return {"KUBECONFIG": str(self.plane().kubeconfig), **kafka}

    def _start(self, state: State, operators: list[LocalOperator], kafka: bool) -> None:
        plane = self._plane(state)
        self._link_kubectl(plane)
        self._announce(SERVER)
        plane.start_server()
        if kafka:
            operators = [*operators, self._start_kafka(plane)]
        else:
            self.kafka.stop()
        self._announce(operator.name for operator in operators)
        for operator in operators:
            operator.start(plane, state.ports[operator.name])
        for operator in operators:
            self._process(operator.name).wait_until(partial(is_working, state.ports[operator.name]))
        _add_nodes(plane)
        # These come last, because the garbage collector takes half a minute to notice kinds that appear after it.
        self._announce(PROGRAMS)
        plane.start()
        self._process(_NODE_SIMULATOR.name).wait_until(partial(_nodes_take_pods, plane))

    def _existing_state(self) -> State:
        if not (state := read_state(self.directory)).ports:
            raise UsageError("there is no local cluster yet; run `trimtab up`")
        return state

    def _exclusively(self) -> AbstractContextManager[None]:
        return locked(self.directory / "lock", "Waiting for another `trimtab up` or `trimtab down`")

    def _process(self, name: str) -> Process:
        return Process(name, self.directory)

    def _plane(self, state: State) -> ControlPlane:
        return ControlPlane(
            self.directory, controllers=_CONTROLLERS, scheduler=True, lasting=True, aggregation=True, ports=state.ports
        )

    def _queue(self, config: bytes | None) -> LocalOperator:
        """Stops a queue operator that runs on another configuration."""
        in_use = self.directory / "queue.yaml"
        if config != (in_use.read_bytes() if in_use.exists() else None):
            self._process("queue").stop()
        if config is None:
            in_use.unlink(missing_ok=True)
            return LocalOperator("queue", ["queue"])
        return LocalOperator("queue", ["queue", f"--config={write_private(in_use, config)}"])

    def _eventing(self) -> LocalOperator:
        # Under a fixed name, a restart takes over its own Leases at once.
        env = {"TRIMTAB_EVENTING_STATE": str(self.directory / "eventing"), "POD_NAME": "trimtab-local"}
        return LocalOperator("eventing", ["eventing"], env)

    def _start_kafka(self, plane: ControlPlane) -> LocalOperator:
        if not self.kafka.process.running:
            say("Starting kafka")
        self.kafka.start()
        plane.apply(Namespace(metadata=ObjectMeta(name=KAFKA_NAMESPACE)), *self.kafka.secrets(KAFKA_NAMESPACE))
        return LocalOperator(_KAFKA_USERS, [_KAFKA_USERS], self.kafka.environment(KAFKA_NAMESPACE))

    def _announce(self, names: Iterable[str]) -> None:
        if stopped := [name for name in names if not self._process(name).running]:
            say(f"Starting {', '.join(stopped)}")

    def _checks(self, state: State) -> Iterator[tuple[Process, Callable[[], bool]]]:
        """Each process, and how to tell whether it is ready."""
        plane = self._plane(state)
        for name, process in plane.processes.items():
            yield process, partial(plane.is_ready, name)
        if _KAFKA_USERS in state.ports:
            yield self.kafka.process, partial(_accepts_connections, self.kafka)
        for name, port in state.ports.items():
            if name not in PROGRAMS:
                yield self._process(name), partial(is_working, port)

    def _assign_ports(self, state: State, names: Collection[str]) -> None:
        """Each process keeps its port, unless another program has taken that while it was stopped."""
        for unwanted in state.ports.keys() - names:
            self._process(unwanted).stop()
            del state.ports[unwanted]
        for name in names:
            kept = state.ports.get(name, 0)
            if kept and self._process(name).running:
                continue
            port = free_port(kept)
            while port != kept and port in state.ports.values():
                port = free_port()
            if kept and port != kept:
                say(f"Another program has port {kept}, so {name} moves to {port}")
            if name == "kube-apiserver" and port != kept:
                self._stop_all()
            state.ports[name] = port
        write_state(self.directory, state)

    def _link_kubectl(self, plane: ControlPlane) -> None:
        link, target = private_directory(self.bin) / "kubectl", plane.binaries["kubectl"].resolve()
        if link.resolve() != target:
            link.unlink(missing_ok=True)
            link.symlink_to(target)

    def _stop_all(self) -> list[str]:
        # Operators go first, so that they can finish their writes and release their Leases.
        others = sorted({file.stem for file in self.directory.glob("*.pid")} - set(PROGRAMS))
        processes = [*map(self._process, others), self.kafka.process, *map(self._process, reversed(PROGRAMS))]
        running = [process.name for process in processes if process.running]
        for process in processes:
            process.stop()
        return running


def _read(config: Path) -> bytes:
    from trimtab.kube.yaml import dump_documents, read_documents

    return dump_documents(read_documents(config)).encode()


def _accepts_connections(kafka: Kafka) -> bool:
    host, _, port = kafka.address("SCRAM").rpartition(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def _add_nodes(plane: ControlPlane) -> None:
    from trimtab.local.simulated_nodes import simulated_node

    for name in NODES:
        with suppress(AlreadyExists):
            plane.request("POST", "/api/v1/nodes", simulated_node(name))


def _nodes_take_pods(plane: ControlPlane) -> bool:
    from trimtab.local.simulated_nodes import NOT_READY

    nodes = (plane.request("GET", f"/api/v1/nodes/{name}") for name in NODES)
    return not any(taint["key"] == NOT_READY for node in nodes for taint in node["spec"].get("taints", ()))


def _publish_queue_config(plane: ControlPlane, config: bytes | None) -> None:
    """Puts it where the manifests would, so that `why` and `simulate` reason as the operator does."""
    if config is not None:
        data = {"config.yaml": dump_documents(load_documents(config, "the Configuration"))}
        published = ConfigMap(metadata=ObjectMeta(name="trimtab-queue", namespace=DEFAULT_NAMESPACE), data=data)
        plane.apply(Namespace(metadata=ObjectMeta(name=DEFAULT_NAMESPACE)), published)
