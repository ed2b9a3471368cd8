"""Input past each stated limit, and the worst that we know within them. `python -m` this with a parser's name.

The kernel ends the process if it takes more memory or CPU time than the caps allow.
"""

import math
import resource
import sys
import time

import psutil

from tests.fuzz.corpus import KUBECONFIG, OPENING, SERVER
from trimtab import LabelSelector, Quantity, UsageError, confined_credentials
from trimtab.eventing.api.periods import period_seconds
from trimtab.eventing.envelope import MalformedEvent, read_document, read_event
from trimtab.eventing.routing.filters import FilterError, compile_filter
from trimtab.kube.durations import parse_duration
from trimtab.kube.kubeconfig import read_credential
from trimtab.kube.yaml import load_documents, read_documents

MEMORY_BYTES = 256 * 2**20
CPU_SECONDS = 5
MIB = 2**20


def refuses(error, parse, *cases):
    for value, complaint in cases:
        try:
            parse(value)
        except error as refusal:
            assert complaint in str(refusal) and len(str(refusal)) < 1000, str(refusal)[:1000]
        else:
            raise AssertionError(f"accepted, where {complaint!r} was expected")


def nested(innermost, wrap, depth):
    for _ in range(depth):
        innermost = wrap(innermost)
    return innermost


def scalars():
    refuses(ValueError, Quantity, ("9" * MIB, "at most 128"), *((f"1e{sign}{'9' * 99}", "beyond") for sign in "+-"))
    refuses(ValueError, parse_duration, ("1s" * MIB, "at most 128"), ("9" * 127 + "h", "292"), ("1s" * 63 + "1", "not"))
    refuses(ValueError, period_seconds, (f"P{'9' * MIB}Y", "not an ISO"), (f"P{'9' * 63}", "not an ISO"))


def selectors():
    unreadable = (f"{start}{filler * 16000}(" for start in ("a", "a=", "a in (", "!", "a,") for filler in " a")
    cases = (("a," * MIB, "at most 16384"), ("a" * 64, "at most 63"), (f"{'a' * 254}/a", "at most 253"))
    refuses(ValueError, LabelSelector.parse, *cases, *((text, "cannot be read") for text in unreadable))


def filters():
    def sql(text):
        return compile_filter({}, [{"cesql": text}])

    refuses(
        FilterError,
        sql,
        ("1" * MIB, "at most 1000 clauses"),
        ("1" + " " * 8192, "at most 8192"),
        *(
            (text, "at most 64 deep")
            for text in ("-" * 8000 + "1", "1" + "+1" * 4000, "ABS(" * 1600 + "1" + ")" * 1600)
        ),
        (f"a LIKE '%{'a_' * 4000}%'", "at most 128"),
        ("9" * 8000, "32-bit"),
        ("'" * 8001, "cannot be read"),
    )
    refuses(
        FilterError,
        lambda source: compile_filter({}, [source]),
        (nested({"exact": {"a": "b"}}, lambda inner: {"not": inner}, 2000), "at most 16 deep"),
        (nested({"exact": {"a": "b"}}, lambda inner: {"any": [inner] * 100}, 10), "at most 1000 clauses"),
    )
    longest = {"a": "a" * 65000}
    assert "at most 1048576" in sql(nested("a", lambda inner: f"CONCAT_WS({inner}{',a' * 30})", 60)).rejection(longest)
    for pattern in ("%a" * 4000 + "%b", f"%{'a' * 8000}b%", f"%{'a' * 8000}b", f"%{'a_' * 63}b%"):
        assert not sql(f"CONCAT(a{',a' * 15}) LIKE '{pattern}'").matches(longest)


def events():
    many = "".join(f',"a{number}":1' for number in range(100_000))
    refuses(
        MalformedEvent,
        lambda text: read_document(f"{OPENING}{text}}}".encode()),
        (many, "at most 65536"),
        (f',"a":"{"b" * MIB}"', "at most 65536"),
        (f',"{"a" * 256}":1', "not an attribute name"),
        (',"data":' + "[" * (MIB // 2) + "]" * (MIB // 2), "not a JSON object"),
    )
    refuses(MalformedEvent, lambda name: read_event([(name, "")], b""), ("ce-" + "a" * 256, "not an attribute name"))


def files():
    aliases = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
    deep = ("[" * MIB, "- " * MIB, '{"a":' * MIB, "? " * MIB)
    cases = ((aliases, "more than 8 MiB"), *((text, "nest") for text in deep))
    refuses(UsageError, lambda text: load_documents(text, "input"), *cases)
    refuses(UsageError, read_documents, ("/dev/zero", "larger than 64 MiB"))
    refuses(UsageError, lambda path: read_credential("tokenFile", path), ("/dev/zero", "larger than 1 MiB"))
    refuses(UsageError, confined_credentials, ((KUBECONFIG % (SERVER, "a: " + "[" * MIB)).encode(), "nest"))


GROUPS = {group.__name__: group for group in (scalars, selectors, filters, events, files)}

if __name__ == "__main__":
    memory, seconds = psutil.Process().memory_info().vms + MEMORY_BYTES, math.ceil(time.process_time()) + CPU_SECONDS
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    GROUPS[sys.argv[1]]()
