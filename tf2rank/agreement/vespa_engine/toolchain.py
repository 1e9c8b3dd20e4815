"""Finds Java and Vespa's jars, and compiles the judge against them. Both are done once, into the user's cache."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tf2rank.errors import SetupError

VESPA_VERSION = "8.700.24"
CLASS_PATH_VARIABLE = "TF2RANK_VESPA_CLASSPATH"

_SOURCES = sorted(Path(__file__).parent.glob("*.java"))
_DEPENDENCY = (
    "<dependency><groupId>com.yahoo.vespa</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)
_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>tf2rank</groupId><artifactId>judge</artifactId><version>1</version>
<dependencies>{}</dependencies></project>
"""


def is_available() -> bool:
    """Whether there is a JDK, and Vespa's jars or Maven to fetch them with."""
    return bool(_tool("java") and _tool("javac") and (_known_class_path() or shutil.which("mvn")))


def java_command() -> list[str]:
    """The command that starts Java with the judge's classes and Vespa's. The main class is to follow."""
    java, javac = _tool("java"), _tool("javac")
    if java is None or javac is None:
        raise SetupError("running Vespa's own code needs a JDK, version 17 or later; install one, or set JAVA_HOME")
    try:
        jars = _known_class_path() or _fetch_jars()
        classes = _compile(javac, jars)
    except OSError as error:
        raise SetupError(f"cannot prepare Vespa's code in {_cache()}: {error}; set XDG_CACHE_HOME elsewhere") from error
    return [java, "-XX:+UseSerialGC", "-XX:MaxRAMPercentage=50", "-cp", f"{classes}{os.pathsep}{jars}"]


def _tool(name: str) -> str | None:
    home = os.environ.get("JAVA_HOME")
    return (shutil.which(name, path=str(Path(home, "bin"))) if home else None) or shutil.which(name)


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tf2rank", f"vespa-{VESPA_VERSION}")


def _known_class_path() -> str | None:
    if given := os.environ.get(CLASS_PATH_VARIABLE):
        return os.pathsep.join(os.path.abspath(entry) for entry in given.strip().split(os.pathsep))
    with suppress(OSError):
        fetched = (_cache() / "classpath").read_text().strip()
        if all(os.path.exists(jar) for jar in fetched.split(os.pathsep)):
            return fetched
    return None


def _fetch_jars() -> str:
    remedy = f"or set {CLASS_PATH_VARIABLE} to the class path of com.yahoo.vespa:container-test and searchlib"
    maven = shutil.which("mvn")
    if maven is None:
        raise SetupError(f"Vespa's jars are fetched with Maven, which is not installed; install it, {remedy}")
    print(f"Fetching Vespa {VESPA_VERSION} with Maven. This is done once.", file=sys.stderr)
    _cache().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_cache()) as scratch:
        dependencies = "".join(_DEPENDENCY.format(name, VESPA_VERSION) for name in ("container-test", "searchlib"))
        Path(scratch, "pom.xml").write_text(_POM.format(dependencies))
        command = [maven, "--batch-mode", "--quiet", "dependency:build-classpath", "-Dmdep.outputFile=classpath"]
        if problem := _failure_of(command, scratch):
            raise SetupError(f"Maven could not fetch Vespa {VESPA_VERSION} ({problem}); check its settings, {remedy}")
        return Path(scratch, "classpath").replace(_cache() / "classpath").read_text().strip()


def _compile(javac: str, jars: str) -> Path:
    text = b"".join(source.read_bytes() for source in _SOURCES)
    classes = _cache() / hashlib.sha256(text + os.fsencode(jars)).hexdigest()[:16]
    if (classes / "Judge.class").exists():
        return classes
    _cache().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_cache()) as scratch:
        command = [javac, "--release", "17", "-proc:none", "-nowarn", "-cp", jars, "-d", "classes"]
        if problem := _failure_of([*command, *map(str, _SOURCES)], scratch):
            raise SetupError(
                f"cannot compile against Vespa's jars ({problem}); the JDK must be version 17 or later, and "
                f"{CLASS_PATH_VARIABLE}, if it is set, must hold a release near {VESPA_VERSION}"
            )
        with suppress(OSError):  # another process got there first
            Path(scratch, "classes").rename(classes)
    return classes


def _failure_of(command: list[str], folder: str) -> str | None:
    """The first line of the complaint, if the command fails."""
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    lines = (done.stdout + done.stderr).strip().splitlines()
    return (lines[0][:500] if lines else f"exit status {done.returncode}") if done.returncode else None
