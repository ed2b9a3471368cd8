"""Copies spec.text to status.text on 2,000 objects that exist before the operator starts.

    python -m venv kopf-env && kopf-env/bin/pip install kopf uvloop
    python -m benchmarks.runtime --versus "kopf-env/bin/kopf run --quiet" --runs 3

That is kopf at its quickest. For kopf as it comes, leave out uvloop and --quiet.

`seconds` runs from the launch of the process until a watch has seen every status. The cases differ only for kopf:
`change` gives it create and update handlers, and `event` a bare event handler, with which it keeps no state.
"""

import asyncio
import shlex
import sys
from pathlib import Path

from benchmarks.harness import TRIMTAB, Figures, Subject, compare, fresh_plane, metered, parser
from benchmarks.runtime.copier import Echo, EchoSpec
from trimtab import ObjectMeta
from trimtab.runtime.crd import crd_for
from trimtab.testing.driver import Driver

OBJECTS = 2000
DEADLINE_SECONDS = 600
ECHOES = f"/apis/{Echo.api.api_version}/namespaces/default/{Echo.api.plural}"
ARGUMENTS = {
    "command": ["run", str(Path(__file__).with_name("copier.py"))],
    "versus": ["--standalone", "--all-namespaces", str(Path(__file__).with_name("kopf_copier.py"))],
}


async def create_echoes(driver: Driver, count: int) -> None:
    numbers = iter(range(count))

    async def create() -> None:
        for number in numbers:
            echo = Echo(metadata=ObjectMeta(name=f"echo-{number}"), spec=EchoSpec(text=f"text {number}"))
            await driver.send("POST", ECHOES, echo.manifest())

    await asyncio.gather(*(create() for _ in range(16)))


async def converge(subject: Subject, count: int) -> Figures:
    copied: set[str] = set()
    done = asyncio.Event()

    def observe(echo: Echo, _gone: bool) -> None:
        if echo.status and echo.status.text == echo.spec.text:
            copied.add(echo.name)
        if len(copied) == count:
            done.set()

    async with Driver(subject.plane) as driver:
        await create_echoes(driver, count)
        await driver.follow(ECHOES, Echo, observe).wait()
        async with metered(subject, count) as figures, asyncio.timeout(DEADLINE_SECONDS), asyncio.TaskGroup() as group:
            subject.start()
            watchdog = group.create_task(subject.must_keep_running())
            await done.wait()
            figures["seconds"] = subject.seconds_since_start()
            watchdog.cancel()
    return figures


def main() -> int:
    options = parser(__doc__, command=TRIMTAB, cases=["change", "event"]).parse_args()

    def measure(case: str, side: str) -> Figures:
        command = f"{getattr(options, side)} {shlex.join(ARGUMENTS[side])}"
        with fresh_plane() as plane, Subject(command, plane, {"HANDLERS": case}) as subject:
            plane.apply(crd_for(Echo))
            return asyncio.run(converge(subject, round(OBJECTS * options.scale)))

    return compare(options, measure, lower_is_better=["seconds", "cpu_s", "peak_rss_mb", "writes_per_object"])


if __name__ == "__main__":
    sys.exit(main())
