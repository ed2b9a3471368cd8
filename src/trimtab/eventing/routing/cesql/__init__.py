"""CloudEvents SQL 1.0."""

from trimtab.eventing.routing.cesql.expressions import Expression
from trimtab.eventing.routing.cesql.syntax import parse
from trimtab.eventing.routing.cesql.values import EvaluationError, ParseError

__all__ = ["EvaluationError", "Expression", "ParseError", "parse"]
