"""Plays random scenarios on real Kueue and on trimtab, and reports where the two differ.

    python -m tests.conformance.queue.differential DIRECTORY --kueue-command COMMAND --kueue-crds FOLDER

Kueue's recordings are kept in DIRECTORY, and a later run adds only those that are missing. A scenario that differs
is recorded from Kueue again, to see whether it always answers alike. The run fails if a difference is left that
known_differences.yaml does not explain.
"""

import argparse
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.conformance.queue.generate import file_of, write_scenario
from tests.conformance.queue.scenario import Scenario
from tests.conformance.queue.verdicts import AGREES, UNEXPLAINED, judge

HERE = Path(__file__).parent


def recording_of(folder, seed):
    file = file_of(folder, seed)
    scenario = Scenario.read(file) if file.exists() else None
    return scenario if scenario and "expect" in scenario.steps[-1] else None


def record(folder, seeds, *options):
    """A scenario that does not come to rest stays without answers."""
    if not seeds:
        return
    for seed in seeds:
        write_scenario(folder, seed)
    print(f"Recording {len(seeds)} scenarios in {folder}", flush=True)
    chosen = " or ".join(f"{file_of(folder, seed).stem}]" for seed in seeds)
    command = [sys.executable, "-m", "pytest", "-q", str(HERE / "test_scenarios.py"), f"--cases={folder}", "-k", chosen]
    outcome = subprocess.run([*command, "--queue-record", "--queue-patience=90", *options], check=False)
    if outcome.returncode not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(outcome.returncode)


def run(options):
    seeds, parallel = range(options.first, options.first + options.count), f"--queue-parallel={options.parallel}"
    kueue = f"--queue-command={options.kueue_command}", f"--queue-crds={options.kueue_crds}", parallel
    known = yaml.safe_load((HERE / "known_differences.yaml").read_text())
    if not options.keep_trimtab:
        shutil.rmtree(options.directory / "trimtab", ignore_errors=True)

    def completed(name, wanted, *flags):
        folder = options.directory / name
        record(folder, [seed for seed in wanted if not recording_of(folder, seed)], *flags)
        return {seed: recording_of(folder, seed) for seed in wanted}

    ours = completed("trimtab", seeds, parallel)
    recordings, verdicts, open_seeds = {seed: [] for seed in seeds}, {}, seeds
    for attempt in range(1, options.recordings + 1):
        for seed, recording in completed(f"kueue-{attempt}", open_seeds, *kueue).items():
            recordings[seed] += [recording] if recording else []
            verdicts[seed] = judge(ours[seed], recordings[seed], known.get(seed, {}))
        open_seeds = [seed for seed in open_seeds if recordings[seed] and not verdicts[seed].agrees]
    return verdicts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--kueue-command", required=True, help="runs Kueue; {config} stands for its Configuration")
    parser.add_argument("--kueue-crds", required=True, type=Path, help="the folder with Kueue's CRDs")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default 0)")
    parser.add_argument("--count", type=int, default=240, help="how many scenarios (default 240)")
    parser.add_argument("--recordings", type=int, default=3, help="of a scenario that differs, at most (default 3)")
    parser.add_argument("--parallel", type=int, default=24, help="scenarios at a time on one program (default 24)")
    parser.add_argument("--keep-trimtab", action="store_true", help="keep trimtab's recordings too")
    verdicts = run(parser.parse_args())
    for seed, verdict in verdicts.items():
        if verdict.kind != AGREES:
            print(f"seed {seed}: {verdict.kind}", *verdict.details, sep="\n    ")
    counts = Counter(verdict.kind for verdict in verdicts.values())
    print(*(f"{count:4} {kind}" for kind, count in counts.most_common()), sep="\n")
    return 1 if counts[UNEXPLAINED] else 0


if __name__ == "__main__":
    sys.exit(main())
