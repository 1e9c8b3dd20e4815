"""The one JVM that serves every package, started when it is first needed and stopped at exit."""

import atexit
import json
import os
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from tf2rank.agreement.vespa_engine.toolchain import java_command
from tf2rank.errors import SetupError


class _Jvm:
    def __init__(self) -> None:
        java = java_command()
        self.owner = os.getpid()
        self.folder = tempfile.TemporaryDirectory(prefix="tf2rank-vespa-", ignore_cleanup_errors=True)
        self.log = Path(self.folder.name, "log")
        hosts = Path(self.folder.name, "hosts")  # deployment looks up the application's hosts; this keeps it from DNS
        hosts.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        command = [*java, f"-Djava.io.tmpdir={self.folder.name}", f"-Djdk.net.hosts.file={hosts}", "Judge"]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder.name, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        requests, answers = self.process.stdin, self.process.stdout
        assert requests is not None and answers is not None
        with suppress(BrokenPipeError):
            requests.write(json.dumps(request).encode() + b"\n")
            requests.flush()
        for line in answers:
            if line.startswith(b"{"):  # the JVM itself may print a warning
                answer: dict[str, Any] = json.loads(line)
                if "failed" in answer:
                    raise SetupError(f"Java could not run Vespa's code ({answer['failed']}); check memory and jars")
                return answer
        last_words = " ".join(self.log.read_text(errors="replace").strip().splitlines()[-3:])[:500]
        raise SetupError(
            f"Java stopped while running Vespa's code ({last_words}); check that it is version 17 or later"
        )

    def stop(self) -> None:
        self.process.kill()
        with suppress(BrokenPipeError):
            self.process.__exit__(None, None, None)
        self.folder.cleanup()


_lock = threading.Lock()
_running: _Jvm | None = None


def ask(request: dict[str, Any]) -> dict[str, Any]:
    global _running
    with _lock:
        if _running is None or _running.owner != os.getpid():
            _running = _Jvm()
        try:
            return _running.ask(request)
        except BaseException:
            stop()  # its next answer might be to this request
            raise


@atexit.register
def stop() -> None:
    global _running
    if _running is not None and _running.owner == os.getpid():
        _running.stop()
    _running = None
