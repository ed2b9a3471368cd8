"""What the benchmarks share: a program under test, meters for what it costs, and the comparison with a peer."""

from benchmarks.harness.comparison import Figures, compare, parser, percentiles
from benchmarks.harness.meters import metered, quiet
from benchmarks.harness.subject import TRIMTAB, Subject, fresh_plane

__all__ = ["TRIMTAB", "Figures", "Subject", "compare", "fresh_plane", "metered", "parser", "percentiles", "quiet"]
