"""The operators of CloudEvents SQL. Each one builds a closure, so an event costs no walk over a syntax tree."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

from trimtab.eventing.routing.cesql.functions import find_function
from trimtab.eventing.routing.cesql.patterns import matcher, pieces_of
from trimtab.eventing.routing.cesql.values import CASTS, EvaluationError, ParseError, Value, in_range, to_string
from trimtab.eventing.routing.probes import Guards, Probe, all_of, any_of, guard

MAX_DEPTH = 64

Attributes = Mapping[str, Value]
Run = Callable[[Attributes], Any]


@dataclass(frozen=True, slots=True)
class Expression:
    run: Run
    """The value for an event's attributes. Raises EvaluationError."""
    type: type | None
    """None where only the event can tell."""
    depth: int = 1
    guards: Guards = ()
    """These hold for attributes that are strings, as all are in a broker."""
    attribute: str | None = None
    literal: Value | None = None

    def matches(self, attributes: Attributes) -> bool:
        """As a filter: an error, or a value that is not a boolean, is no match."""
        try:
            return self.run(attributes) is True
        except EvaluationError:
            return False

    def evaluate(self, attributes: Attributes) -> tuple[Value, EvaluationError | None]:
        try:
            return self.run(attributes), None
        except EvaluationError as error:
            kind = self.type or bool
            return error.result if error.result is not None and type(error.result) is kind else kind(), error

    def cast(self, kind: Any) -> Run:
        run, convert = self.run, CASTS[kind]
        return run if self.type is kind else lambda attributes: convert(run(attributes))


def _over(operands: Sequence[Expression], kind: type, run: Run, guards: Guards = ()) -> Expression:
    depth = 1 + max((operand.depth for operand in operands), default=0)
    if depth > MAX_DEPTH:
        raise ParseError(f"an expression nests at most {MAX_DEPTH} deep")
    return Expression(run, kind, depth, guards)


def literal(value: Value) -> Expression:
    return Expression(lambda _: value, type(value), literal=value)


def attribute(name: str) -> Expression:
    def run(attributes: Attributes) -> Value:
        if (value := attributes.get(name)) is None:
            raise EvaluationError("missingAttribute", f"the event has no attribute {name}")
        return value

    return Expression(run, None, attribute=name)


def exists(name: str) -> Expression:
    return Expression(lambda attributes: name in attributes, bool, guards=guard(Probe(name, "prefix", "")))


def call(name: str, arguments: Sequence[Expression]) -> Expression:
    function = find_function(name, len(arguments))
    if function is None:

        def missing(_: Attributes) -> Value:
            raise EvaluationError("missingFunction", f"no function {name} takes {len(arguments)} arguments")

        return _over(arguments, bool, missing)
    kinds = chain(function.parameters, repeat(str))
    body, runs = function.body, [argument.cast(kind) for argument, kind in zip(arguments, kinds, strict=False)]
    return _over(arguments, function.returns, lambda attributes: body(*[run(attributes) for run in runs]))


def invert(operand: Expression) -> Expression:
    run = operand.cast(bool)
    return _over([operand], bool, lambda attributes: not run(attributes))


def negate(operand: Expression) -> Expression:
    run = operand.cast(int)
    return _over([operand], int, lambda attributes: in_range(-run(attributes)))


def _divide(left: int, right: int) -> int:
    if right == 0:
        raise EvaluationError("math", "division by zero")
    return int(left / right)  # towards zero, and exact for 32 bits


_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda left, right: left - right * _divide(left, right),
}
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def arithmetic(left: Expression, sign: str, right: Expression) -> Expression:
    apply, first, second = _ARITHMETIC[sign], left.cast(int), right.cast(int)
    return _over([left, right], int, lambda attributes: in_range(apply(first(attributes), second(attributes))))


def compare(left: Expression, sign: str, right: Expression) -> Expression:
    if order := _ORDER.get(sign):
        lower, upper = left.cast(int), right.cast(int)
        if type(bound := right.literal) is int:
            return _over([left, right], bool, lambda attributes: order(lower(attributes), bound))
        return _over([left, right], bool, lambda attributes: order(lower(attributes), upper(attributes)))
    first, second, wanted = left.run, right.run, sign == "="
    guards = (_among(left, [right]) or _among(right, [left])) if wanted else ()
    if isinstance(constant := right.literal, int):
        alike = left.cast(right.type)
        return _over([left, right], bool, lambda attributes: (alike(attributes) == constant) is wanted, guards)

    def run(attributes: Attributes) -> bool:
        one, other = first(attributes), second(attributes)
        return ((one if type(one) is type(other) else CASTS[type(other)](one)) == other) is wanted

    return _over([left, right], bool, run, guards)


def within(needle: Expression, members: Sequence[Expression]) -> Expression:
    find, runs = needle.run, [member.run for member in members]
    literals = [member.literal for member in members if member.literal is not None]
    texts = frozenset(map(to_string, literals)) if len(literals) == len(members) else None

    def run(attributes: Attributes) -> bool:
        value = find(attributes)
        if texts and type(value) is str:
            return value in texts
        convert = CASTS[type(value)]
        return any(convert(member(attributes)) == value for member in runs)

    return _over([needle, *members], bool, run, _among(needle, members))


def _among(subject: Expression, values: Sequence[Expression]) -> Guards:
    texts = [value.literal for value in values if isinstance(value.literal, str)]
    if subject.attribute is None or len(texts) < len(values):
        return ()
    return guard(*(Probe(subject.attribute, "exact", text) for text in texts))


def like(subject: Expression, pattern: str) -> Expression:
    pieces = pieces_of(pattern)
    fits, text = matcher(pieces), subject.cast(str)
    guards: Guards = ()
    if subject.attribute is not None:
        if prefix := pieces[0].text:
            guards += guard(Probe(subject.attribute, "prefix", prefix))
        if suffix := pieces[-1].text:
            guards += guard(Probe(subject.attribute, "suffix", suffix))
    return _over([subject], bool, lambda attributes: fits(text(attributes)), guards)


def logic(operands: Sequence[Expression], words: Sequence[str]) -> Expression:
    """AND, OR and XOR bind alike and group to the right, as they do in Knative: `a AND b OR c` is `a AND (b OR c)`."""
    *leading, last = (operand.cast(bool) for operand in operands)
    steps = list(zip(leading, words, strict=True))

    def run(attributes: Attributes) -> bool:
        flipped = False
        for operand, word in steps:
            value: bool = operand(attributes)
            if word == "XOR":
                flipped ^= value
            elif value is (word == "OR"):
                return value ^ flipped
        return bool(last(attributes) ^ flipped)

    guards = operands[-1].guards
    for operand, word in zip(operands[-2::-1], reversed(words), strict=True):
        guards = (all_of if word == "AND" else any_of)([operand.guards, guards])
    return _over(operands, bool, run, guards)
