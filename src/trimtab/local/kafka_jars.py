"""Kafka's jars, from Maven Central through Maven, and a Java to run them."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from trimtab.kube.errors import UsageError
from trimtab.local import conda
from trimtab.local.locks import locked
from trimtab.local.progress import say
from trimtab.runtime.files import cache_home

VERSION = "4.3.1"

_OLDEST_JAVA = 17
_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>trimtab</groupId><artifactId>kafka</artifactId><version>{VERSION}</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


@cache
def java() -> Path:
    """The one on `PATH` if it is new enough for Kafka."""
    if found := shutil.which("java"):
        banner = subprocess.run([found, "-version"], capture_output=True, text=True).stderr
        if (version := re.search(r'version "(\d+)', banner)) and int(version[1]) >= _OLDEST_JAVA:
            return Path(found)
    return conda.install("java", ["openjdk=21"]) / "bin/java"


def class_path() -> str:
    """Downloads about 50 MB the first time."""
    directory = cache_home() / f"kafka-{VERSION}"
    jars = directory / "jars"
    with locked(directory / "download.lock", "Waiting for another download of Kafka to finish"):
        if not jars.exists():
            _download(directory).rename(jars)
    return f"{jars}/*"


def _download(directory: Path) -> Path:
    say(f"Fetching Apache Kafka {VERSION} with Maven into {directory}")
    maven = shutil.which("mvn") or conda.install("maven", ["maven"]) / "bin/mvn"
    partial, log = directory / "partial", directory / "maven.log"
    shutil.rmtree(partial, ignore_errors=True)
    (directory / "pom.xml").write_text(_POM)
    goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={partial}"]
    # Maven prefers JAVA_HOME to PATH.
    environment = {name: value for name, value in os.environ.items() if name != "JAVA_HOME"}
    environment["PATH"] = f"{java().parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    with log.open("wb") as output:
        done = subprocess.run(
            [maven, "--batch-mode", *goal], cwd=directory, env=environment, stdout=output, stderr=output
        )
    if done.returncode:
        raise UsageError(f"Maven could not fetch Apache Kafka {VERSION}; read {log}")
    return partial
