"""Completion of `kubectl trimtab`, which kubectl asks of a program called kubectl_complete-trimtab."""

import os
import shlex
import sys

from trimtab.cli import main


def complete() -> None:
    """kubectl takes one candidate a line, which is also the answer that bash gets."""
    words = ["trimtab", *(sys.argv[1:] or [""])]
    os.environ.update(_TRIMTAB_COMPLETE="complete_bash", COMP_WORDS=shlex.join(words), COMP_CWORD=str(len(words) - 1))
    main()
