"""Finding the operators that a command line names."""

from __future__ import annotations

import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from trimtab.kube.errors import UsageError
from trimtab.kube.names import dns_label_fault
from trimtab.runtime.admission import Webhook
from trimtab.runtime.controller import Controller
from trimtab.runtime.manifests import FILES, Program
from trimtab.runtime.operator import Launch, Operator, Task

BUILT_IN = {"queue": "trimtab.queue", "eventing": "trimtab.eventing", "kafka-users": "trimtab.kafka_users"}
HOMES = {"queue": "kueue-system", "eventing": "knative-eventing", "kafka-users": "kafka"}


def load_operators(names: Sequence[str], launch: Launch) -> list[Operator]:
    """A file or module that holds no operator is taken for a plug-in of the built-in ones beside it."""
    built_in = [name for name in dict.fromkeys(names) if name in BUILT_IN]
    modules = {name: _import(name) for name in names if name not in BUILT_IN}
    launch = replace(launch, plugins=tuple(modules.values()))
    operators = [importlib.import_module(BUILT_IN[name]).operator(launch) for name in built_in]
    for name, module in modules.items():
        if found := _operator_in(module, _attribute(name), launch):
            operators.append(found)
        elif "queue" not in built_in:
            raise UsageError(f"{name} defines no Operator, Controller, webhook or Task")
    taken = [operator.name for operator in operators]
    if repeated := next((name for name in taken if taken.count(name) > 1), None):
        raise UsageError(f"two operators are called {repeated}; give one another `name`")
    return operators


def load_for_installation(
    names: Sequence[str], config: Path | None, namespace: str | None, image: str
) -> list[tuple[Operator, str, Program]]:
    """Each operator, with its namespace and what its container runs. Plug-ins go with the queue operator."""
    if namespace and (fault := dns_label_fault(namespace)):
        raise UsageError(f"the namespace {namespace!r} {fault}")
    launch = Launch(config, in_cluster=True, installing=True)
    plugins = [name for name in names if name not in BUILT_IN and "queue" in names and _is_plugin(name, launch)]
    loaded = []
    for name in dict.fromkeys(name for name in names if name not in plugins):
        together = [name, *plugins] if name == "queue" else [name]
        home = namespace or HOMES.get(name, "trimtab-system")
        (operator,) = load_operators(together, replace(launch, namespace=home))
        files = {each: Path(_source(each)) for each in together if _source(each).endswith(".py")}
        arguments = [
            each.replace(_source(each), f"{FILES}/{files[each].name}") if each in files else each for each in together
        ]
        contents = {path.name: path.read_bytes() for path in files.values()}
        if config and name not in ("eventing", "kafka-users"):
            arguments, contents = (
                [*arguments, f"--config={FILES}/config.yaml"],
                contents | {"config.yaml": config.read_bytes()},
            )
        loaded.append((operator, home, Program(image, arguments, contents)))
    return loaded


def _is_plugin(name: str, launch: Launch) -> bool:
    return _operator_in(_import(name), _attribute(name), launch) is None


def _source(name: str) -> str:
    return name.rpartition(":")[0] or name


def _attribute(name: str) -> str:
    return name[len(_source(name)) + 1 :]


def overridden(
    operators: list[Operator], webhook_url: str | None, probes: str | None, metrics: str | None
) -> list[Operator]:
    """Lays the command line's addresses over the operators' own."""
    if (probes or metrics) and len(operators) > 1:
        raise UsageError("an address can serve only one operator; run each in a process of its own")
    if webhook_url and sum(operator.serves_webhooks for operator in operators) > 1:
        raise UsageError("--webhook-url can serve only one operator; run each in a process of its own")
    for operator in operators:
        settings = operator.settings
        operator.settings = replace(
            settings,
            probes=probes or settings.probes,
            metrics=metrics or settings.metrics,
            webhooks=replace(settings.webhooks, url=webhook_url or settings.webhooks.url),
        )
    return operators


@contextmanager
def _authors_code(source: str) -> Iterator[None]:
    """Turns what it raises into one line, with the innermost place that is neither trimtab's nor a library's."""
    try:
        yield
    except UsageError:
        raise
    except SyntaxError as error:
        raise UsageError(f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}") from error
    except Exception as error:
        others = ("<", sys.prefix + "/lib", sys.base_prefix + "/lib", f"{Path(__file__).parents[1]}/")
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(others)]
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else source
        raise UsageError(f"{place}: {type(error).__name__}: {error}") from error


def _import(name: str) -> ModuleType:
    source = _source(name)
    with _authors_code(source):
        return _import_file(Path(source)) if source.endswith(".py") else _import_module(source)


def _import_module(source: str) -> ModuleType:
    sys.path.append(str(Path.cwd()))
    try:
        if re.fullmatch(r"\w+(\.\w+)*", source):
            return importlib.import_module(source)
    except ModuleNotFoundError as error:
        if not f"{source}.".startswith(f"{error.name}."):
            raise
    raise UsageError(f"{source!r} is not {', '.join(BUILT_IN)}, a FILE.py or a module that can be imported")


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    # Under a name of its own, since `site.py` or `operator.py` would hide a standard module.
    spec = importlib.util.spec_from_file_location(
        f"trimtab_file_{len(sys.modules)}.{path.stem}".replace(".", "_"), path
    )
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))
    spec.loader.exec_module(module)
    return module


def _operator_in(module: ModuleType, attribute: str, launch: Launch) -> Operator | None:
    """The named attribute; else the module's Operator, or its function `operator`; else its loose parts."""
    if attribute and not hasattr(module, attribute):
        raise UsageError(f"{module.__file__} has nothing called {attribute}")
    values = [getattr(module, attribute)] if attribute else list(vars(module).values())
    if found := next((value for value in values if isinstance(value, Operator)), None):
        return found
    if callable(build := getattr(module, attribute or "operator", None)):
        with _authors_code(module.__file__ or module.__name__):
            built = build(launch)
        return built if isinstance(built, Operator) else None
    parts = dict.fromkeys(value for value in values if isinstance(value, Controller | Webhook | Task))
    return Operator(*parts) if parts else None
