"""The grammar of CloudEvents SQL."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any, cast

from trimtab.eventing.routing.cesql import expressions
from trimtab.eventing.routing.cesql.expressions import Expression
from trimtab.eventing.routing.cesql.values import EvaluationError, ParseError, to_integer

if TYPE_CHECKING:
    from lark import Lark

MAX_LENGTH = 8192

_GRAMMAR = r"""
?start: logic
?logic: comparison ((AND | OR | XOR) comparison)*
?comparison: sum | comparison COMPARE sum -> compare
?sum: product | sum SIGN product -> arithmetic
?product: test | product TIMES test -> arithmetic
?test: unary | test [NOT] "like"i STRING -> like | test [NOT] "in"i "(" list ")" -> within
?unary: atom | NOT unary -> invert | SIGN unary -> signed
?atom: "(" logic ")"
     | NAME "(" [list] ")" -> call
     | "exists"i NAME -> exists
     | NAME -> attribute
     | (TRUE | FALSE) -> boolean
     | INTEGER -> integer
     | STRING -> string
list: logic ("," logic)*

AND: "and"i
OR: "or"i
XOR: "xor"i
NOT: "not"i
TRUE: "true"i
FALSE: "false"i
COMPARE: /<=|>=|<>|!=|[=<>]/
SIGN: /[+-]/
TIMES: /[*\/%]/
INTEGER.2: /(-(?=2147483648))?[0-9]+\b/
NAME: /[a-z0-9][a-z0-9_]*/i
STRING: /'(\\.|''|[^'\\])*+'|"(\\.|""|[^"\\])*+"/s
%ignore /[ \t\r\n]+/
"""


def _unquote(token: str) -> str:
    return token[1:-1].replace("\\" + token[0], token[0])


def _attribute_name(token: str) -> str:
    if not token.isalnum():
        raise ParseError(f"{token:.60} is not an attribute name")
    return token.lower()


class _Builder:
    """Gets each rule's parts as the parser reduces it, so nothing recurses however deep the text nests."""

    def logic(self, parts: list[Any]) -> Expression:
        return expressions.logic(parts[::2], [word.upper() for word in parts[1::2]])

    def compare(self, parts: list[Any]) -> Expression:
        return expressions.compare(*parts)

    def arithmetic(self, parts: list[Any]) -> Expression:
        return expressions.arithmetic(*parts)

    def like(self, parts: list[Any]) -> Expression:
        subject, negated, pattern = parts
        test = expressions.like(subject, _unquote(pattern))
        return expressions.invert(test) if negated else test

    def within(self, parts: list[Any]) -> Expression:
        needle, negated, members = parts
        test = expressions.within(needle, members.children)
        return expressions.invert(test) if negated else test

    def invert(self, parts: list[Any]) -> Expression:
        return expressions.invert(parts[1])

    def signed(self, parts: list[Any]) -> Expression:
        sign, operand = parts
        return expressions.negate(operand) if sign == "-" else expressions.call("INT", [operand])

    def call(self, parts: list[Any]) -> Expression:
        name, arguments = parts
        return expressions.call(name.upper(), arguments.children if arguments else [])

    def exists(self, parts: list[str]) -> Expression:
        return expressions.exists(_attribute_name(parts[0]))

    def attribute(self, parts: list[str]) -> Expression:
        return expressions.attribute(_attribute_name(parts[0]))

    def boolean(self, parts: list[str]) -> Expression:
        return expressions.literal(parts[0].lower() == "true")

    def integer(self, parts: list[str]) -> Expression:
        return expressions.literal(to_integer(str(parts[0])))

    def string(self, parts: list[str]) -> Expression:
        return expressions.literal(_unquote(parts[0]))


@cache
def _parser() -> Lark:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_Builder())


def parse(text: str) -> Expression:
    """Raises ParseError."""
    from lark import UnexpectedInput, UnexpectedToken

    if len(text) > MAX_LENGTH:
        raise ParseError(f"an expression has at most {MAX_LENGTH} characters, not {len(text)}")
    try:
        return cast(Expression, _parser().parse(text))
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise ParseError("the expression ends too soon") from None
        raise ParseError(f"the expression cannot be read from {text[error.pos_in_stream :]!r:.40} on") from None
    except EvaluationError as error:
        raise ParseError(str(error)) from None
