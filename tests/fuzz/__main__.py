"""Coverage-guided fuzzing: `make fuzz [TARGETS="yaml cesql"] [SECONDS=60]`.

What a run learns is kept in `.fuzz/TARGET` for the next, and an input that fails in `.fuzz/TARGET-*`.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from tests.fuzz.corpus import ACCEPTED, REFUSED, as_bytes

WORK = Path(".fuzz")
LIMITS = ["-max_len=1024", "-len_control=0", "-timeout=10", "-rss_limit_mb=1024"]
AWKWARD = [rb"\ud800", rb"\x85", rb"\0", b"\xef\xbb\xbf", b"\xe2\x80\xa8", b"%0A", b"%FF", b"9" * 20, b"null"]


def fuzz(name, seconds):
    """libFuzzer ends the process, so each target gets its own."""
    import atheris

    with atheris.instrument_imports(include=["trimtab"]):
        from tests.fuzz.targets import TARGETS

    seeds = [as_bytes(entry) for entry in ACCEPTED[name] + REFUSED[name]]
    corpus, dictionary = WORK / name, WORK / f"{name}.dict"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    # Coverage cannot see into a regular expression or libyaml, so the seeds' words are handed over.
    words = {*AWKWARD, *re.findall(rb"[\w+/-]{2,40}|[^\w\s]{1,3}", b" ".join(seeds))}
    dictionary.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in sorted(words)))

    def run(data):
        TARGETS[name](data)

    options = [f"-max_total_time={seconds}", f"-dict={dictionary}", f"-artifact_prefix={corpus}-", *LIMITS]
    atheris.Setup([name, str(corpus), *options], run)
    atheris.Fuzz()


def survives(name, seconds):
    command = [sys.executable, "-m", "tests.fuzz", "--here", f"--seconds={seconds}", name]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    lines = [
        line
        for line in done.stdout.splitlines()
        if not re.match(r"INFO:|WARNING: Failed to find|#\d+\s+(?!DONE)", line)
    ]
    summary = next((line for line in lines if "DONE" in line), "")
    print(f"{name}:", "FAILED\n" + "\n".join(lines[-40:]) if done.returncode else summary, flush=True)
    return not done.returncode


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("targets", nargs="*", help=f"by default all: {', '.join(ACCEPTED)}")
parser.add_argument("--seconds", type=int, default=60, help="for each target")
parser.add_argument("--here", action="store_true", help="fuzz one target in this process, with libFuzzer's own output")
arguments = parser.parse_args()
if unknown := set(arguments.targets) - set(ACCEPTED):
    parser.error(f"there is no target {min(unknown)}")
if arguments.here:
    fuzz(arguments.targets[0], arguments.seconds)
failed = [name for name in arguments.targets or ACCEPTED if not survives(name, arguments.seconds)]
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
