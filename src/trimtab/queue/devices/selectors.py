"""Device selectors: CEL on the variable `device`, in the environment that Kubernetes gives them."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from trimtab.kube.model import Json
from trimtab.queue.devices.functions import FUNCTIONS, METHODS, quantity, semver
from trimtab.queue.devices.kinds import Device

if TYPE_CHECKING:
    from cel_expr_python import cel

_EXTENSIONS = ("bindings", "optional", "strings", "lists", "sets", "two-var-comprehensions", "regex")
_STRING = r""" "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' """
_STRING_OR_DOMAIN = re.compile(rf"{_STRING} | (\. \s* (?:attributes|capacity)) \s* \[ ([^][?]+) \]", re.VERBOSE)
_LITERAL_OR_GROUP = re.compile(r"(\\. | \[ (?:\\.|[^]\\])* \]) | \( (?: \?P?<\w+> | (?!\?) )", re.VERBOSE)


class SelectorError(Exception):
    """A selector fails on some device."""

    def __init__(self, expression: str, fault: object) -> None:
        cause = str(fault).partition("\n")[0]
        super().__init__(f"the selector {expression[:100]!r} cannot be evaluated: {cause[:200]}")


class UnreadableSelector(SelectorError):
    """It does not compile here. If the API server has accepted it, it calls a function that is missing here."""


def selects(expression: str, driver: str, device: Device) -> bool:
    program = compiled(expression)
    try:
        result = program.eval(data={"device": _as_variable(driver, device)})
        verdict = result.plain_value()
    except (RuntimeError, ValueError) as error:
        raise SelectorError(expression, error) from error
    if not isinstance(verdict, bool):
        failed = result.type().name() == "ERROR"
        raise SelectorError(expression, verdict if failed else "it gives neither true nor false")
    return verdict


@lru_cache(maxsize=256)
def compiled(expression: str) -> cel.Expression:
    # Kubernetes gives an empty map for a domain that the device lacks, and the library's maps have no default.
    lenient = _STRING_OR_DOMAIN.sub(lambda it: f"{it[1]}[?{it[2]}].orValue({{}})" if it[1] else it[0], expression)
    try:
        return _environment().compile(lenient)
    except RuntimeError as error:
        raise UnreadableSelector(expression, error) from error


@cache
def _environment() -> cel.Env:
    from cel_expr_python import cel

    methods = METHODS | {
        "find": (["string string"], lambda text, pattern: next(iter(_find_all(text, pattern)), "")),
        "findAll": (["string string", "string string int"], _find_all),
    }

    def overload(name: str, form: str, is_member: bool) -> cel.Overload:
        parameters = [getattr(cel.Type, each.upper()) for each in form.split()]
        return cel.Overload(f"{name} {form}", cel.Type.DYN, parameters, is_member, (FUNCTIONS | methods)[name][1])

    functions = [
        cel.FunctionDecl(name, [overload(name, form, name in methods) for form in forms])
        for name, (forms, _) in (FUNCTIONS | methods).items()
    ]
    config = cel.NewEnvConfigFromYaml(f"extensions: {[{'name': name} for name in _EXTENSIONS]}")
    return cel.NewEnv(config=config, variables={"device": cel.Type.DYN}, functions=functions)


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    """Through the library's RE2, since Python's `re` has another syntax and can take exponential time."""
    whole_matches = _LITERAL_OR_GROUP.sub(lambda it: it[1] or "(?:", pattern)
    found = (
        compiled("regex.extractAll(device[0], device[1])").eval(data={"device": [text, whole_matches]}).plain_value()
    )
    if not isinstance(found, list):
        raise ValueError(found)
    return found if limit < 0 else found[:limit]


def _as_variable(driver: str, device: Device) -> Json:
    def by_domain(values: Json) -> dict[str, Json]:
        grouped: dict[str, Json] = {}
        for name, value in values.items():
            domain, _, short_name = name.rpartition("/")
            grouped.setdefault(domain or driver, {})[short_name] = value
        return grouped

    attributes = {
        name: semver(value) if form == "version" else value
        for name, attribute in device.attributes.items()
        for form, value in attribute.items()
    }
    capacity = {name: quantity(str(amount.value)) for name, amount in device.capacity.items()}
    return {
        "driver": driver,
        "allowMultipleAllocations": device.allow_multiple_allocations,
        "attributes": by_domain(attributes),
        "capacity": by_domain(capacity),
    }
