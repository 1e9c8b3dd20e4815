"""Vespa's own container and command line, with a stand-in content node, in a network namespace of their own.

The namespace has only loopback, so the fixed ports are free and nothing can reach beyond it.
"""

import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from tf2rank.agreement.vespa_engine import toolchain
from tf2rank.agreement.vespa_engine.upload import uploaded

TARGET = "http://127.0.0.1:8080"  # with a URL for its target, the command line checks no version

_AS_ROOT = [] if os.geteuid() == 0 else ["--user"]
_UNSHARE = ["unshare", "--net", *_AS_ROOT, *["--map-root-user"] * len(_AS_ROOT)]
_WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
_HANDLER = '<handler id="Documents"><binding>http://*/document/v1/*</binding></handler>'
_SECONDS_TO_START = 240


def missing_tool():
    if not find_spec("vespacli"):
        return "Vespa's command line is not installed: pip install vespacli"
    if lacking := [tool for tool in ("unshare", "nsenter", "ip") if not shutil.which(tool)]:
        return f"a network namespace needs {', '.join(lacking)}"
    if subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        return "this user may not make a network namespace"
    return None


class Cluster:
    def __init__(self, process_id, scratch):
        from vespacli import get_binary_path

        enter = ["nsenter", "--target", str(process_id), "--net", *_AS_ROOT, "--preserve-credentials"]
        self._command = [*enter, get_binary_path(), "--target", TARGET]
        self._environment = {
            "PATH": os.environ["PATH"],
            "VESPA_CLI_HOME": str(scratch / "cli"),
            "VESPA_CLI_CACHE_DIR": str(scratch / "cli-cache"),
        }
        self._scratch = scratch

    def start(self, *arguments, **pipes):
        """`vespa ARGUMENTS`, running."""
        command = [*self._command, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self._scratch, env=self._environment, text=True, **pipes)

    def vespa(self, *arguments, given=""):
        process = self.start(*arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        try:
            out, errors = process.communicate(given, timeout=60)
        finally:
            process.kill()
        assert process.returncode == 0, out + errors
        return out

    def feed(self, lines):
        """`vespa feed` exits with 0 even if operations fail."""
        figures = json.loads(self.vespa("feed", "--connections", 1, "-", given=lines))
        assert figures["feeder.ok.count"] == len(lines.splitlines()), figures

    def fields(self, document_id):
        return json.loads(self.vespa("document", "get", document_id))["fields"]


@contextmanager
def running(application, scratch):
    java = toolchain.java_command()
    sources = map(str, Path(__file__).parent.glob("*.java"))
    javac = [Path(java[0]).with_name("javac"), "-proc:none", "-cp", java[-1], "-d", scratch / "classes", *sources]
    subprocess.run(javac, check=True)
    java[-1] = f"{scratch / 'classes'}{os.pathsep}{java[-1]}"

    deployed, served = (uploaded(application, scratch / name) for name in ("deployed", "served"))
    services = (served / "services.xml").read_text()
    (served / "services.xml").unlink()  # it may be a link to the user's own
    (served / "services.xml").write_text(services.replace("<document-api/>", _HANDLER))
    (scratch / "hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename}\n")
    options = [f"-Djava.io.tmpdir={scratch}", f"-Djdk.net.hosts.file={scratch / 'hosts'}", "-XX:TieredStopAtLevel=1"]
    command = [*_UNSHARE, *_WITH_LOOPBACK, *java, *options, "Cluster", deployed, scratch]
    environment = {"PATH": os.environ["PATH"], "VESPA_HOSTNAME": "localhost", "VESPA_HOME": str(scratch)}
    with (
        (scratch / "log").open("w") as log,
        subprocess.Popen(
            command, cwd=served, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):
        deadline = threading.Timer(_SECONDS_TO_START, process.kill)
        deadline.start()
        try:
            is_ready = "ready\n" in process.stdout
            deadline.cancel()
            assert is_ready, (scratch / "log").read_text()[-5000:]
            yield Cluster(process.pid, scratch)
        finally:
            deadline.cancel()
            process.kill()
