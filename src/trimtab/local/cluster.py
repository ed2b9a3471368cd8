"""The local cluster: a control plane, simulated nodes and the operators, which outlive the command that starts them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Literal

from trimtab.kube.errors import AlreadyExists, UsageError
from trimtab.kube.model import Model
from trimtab.local.files import locked, private_directory, say, state_home, write_private
from trimtab.local.operators import LocalOperator, is_working
from trimtab.local.plane import PROGRAMS, ControlPlane
from trimtab.local.ports import free_port
from trimtab.local.process import Process
from trimtab.local.state import State, read_state, write_state

NODES = ("simulated-1", "simulated-2", "simulated-3")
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

    def up(self, queue_config: Path | None = None) -> None:
        """Starts whatever is not running, and returns when all is ready. A `queue_config` that works is kept."""
        private_directory(self.directory)
        with self._exclusively():
            state = read_state(self.directory)
            config = state.queue_config if queue_config is None else _read(queue_config)
            operators = [_NODE_SIMULATOR, self._queue(config)]
            self._assign_ports(state, [*PROGRAMS[1:], *(operator.name for operator in operators)])
            plane = self._plane(state)
            self._link_kubectl(plane)
            say("Starting the control plane" if not plane.is_ready() else "The control plane is running")
            plane.start()
            say(f"Checking on {', '.join(operator.name for operator in operators)}")
            for operator in operators:
                operator.start(plane, state.ports[operator.name])
            for name, is_ready in self._checks(state).items():
                self._process(name).wait_until(is_ready)
            _add_nodes(plane)
            self._process(_NODE_SIMULATOR.name).wait_until(partial(_nodes_take_pods, plane))
            state.queue_config = config
            write_state(self.directory, state)

    def down(self) -> list[str]:
        """Stops every process, and returns the names of those that were running. It needs no readable state."""
        if not self.directory.is_dir():
            return []
        with self._exclusively():
            return self._stop_all()

    def status(self) -> list[Component]:
        state = self._existing_state()
        components = []
        for name, is_ready in self._checks(state).items():
            process = self._process(name)
            components.append(
                Component(
                    name=name,
                    state="stopped" if not process.running else "ready" if is_ready() else "not ready",
                    pid=process.pid,
                    port=state.ports.get(name),
                    log=str(process.log),
                )
            )
        return components

    def plane(self) -> ControlPlane:
        return self._plane(self._existing_state())

    @property
    def bin(self) -> Path:
        """Holds kubectl and nothing else, so that it can go on `PATH`."""
        return self.directory / "bin"

    def _existing_state(self) -> State:
        if not (state := read_state(self.directory)).ports:
            raise UsageError("there is no local cluster yet; run `trimtab up`")
        return state

    def _exclusively(self) -> AbstractContextManager[None]:
        return locked(self.directory / "lock", "Waiting for another `trimtab up` or `trimtab down`")

    def _process(self, name: str) -> Process:
        return Process(name, self.directory)

    def _plane(self, state: State) -> ControlPlane:
        return ControlPlane(self.directory, controllers=_CONTROLLERS, scheduler=True, lasting=True, ports=state.ports)

    def _queue(self, config: bytes | None) -> LocalOperator:
        """Stops a queue operator that runs on another configuration."""
        in_use = self.directory / "queue.yaml"
        if config != (in_use.read_bytes() if in_use.exists() else None):
            self._process("queue").stop()
        if config is None:
            in_use.unlink(missing_ok=True)
            return LocalOperator("queue", ["queue"])
        return LocalOperator("queue", ["queue", f"--config={write_private(in_use, config)}"])

    def _checks(self, state: State) -> dict[str, Callable[[], bool]]:
        """Whether each process is ready, in the order in which they start."""
        plane = self._plane(state)
        operators = {name: partial(is_working, port) for name, port in state.ports.items() if name not in PROGRAMS}
        return {**{name: partial(plane.is_ready, name) for name in PROGRAMS}, **operators}

    def _assign_ports(self, state: State, names: Iterable[str]) -> None:
        """Each process keeps its port, unless another program has taken that while it was stopped."""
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
        processes = [self._process(name) for name in (*others, *reversed(PROGRAMS))]
        running = [process.name for process in processes if process.running]
        for process in processes:
            process.stop()
        return running


def _read(config: Path) -> bytes:
    from trimtab.kube.yaml import dump_documents, read_documents

    return dump_documents(read_documents(config)).encode()


def _add_nodes(plane: ControlPlane) -> None:
    from trimtab.local.simulated_nodes import simulated_node

    for name in NODES:
        with suppress(AlreadyExists):
            plane.request("POST", "/api/v1/nodes", simulated_node(name))


def _nodes_take_pods(plane: ControlPlane) -> bool:
    from trimtab.local.simulated_nodes import NOT_READY

    nodes = (plane.request("GET", f"/api/v1/nodes/{name}") for name in NODES)
    return not any(taint["key"] == NOT_READY for node in nodes for taint in node["spec"].get("taints", ()))
