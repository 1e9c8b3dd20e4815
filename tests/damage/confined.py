"""Runs the command line in a process of its own, with little memory and time.

A server imports tf2rank once and forks for each command, which saves the start-up of hundreds of processes.
"""

import importlib
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

ADDRESS_SPACE = 4 << 30
CPU_SECONDS = 30  # tells a hang from an end; the cases need a small part of it


class Ending(NamedTuple):
    status: int
    output: str
    errors: str
    cpu_seconds: float
    peak_mebibytes: int

    @property
    def is_clean(self):
        """It worked, or it gave its reason."""
        is_refusal = self.status == 2 and "Error: " in self.errors and "out of memory" not in self.errors
        is_noisy = "Traceback" in self.errors or "RuntimeWarning" in self.errors
        return (self.status == 0 or is_refusal) and not is_noisy


class Confined:
    def __init__(self):
        self._server = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=Path(__file__).parents[2],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )

    def __call__(self, *arguments, largest_file=None):
        print(json.dumps([list(map(str, arguments)), largest_file]), file=self._server.stdin, flush=True)
        return Ending(*json.loads(self._server.stdout.readline()))

    def close(self):
        self._server.communicate()


def _out_of_time(*_):
    traceback.print_stack()
    os._exit(1)


def _run(arguments, largest_file):
    from tf2rank.cli import main

    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 5))
    signal.signal(signal.SIGXCPU, _out_of_time)
    if largest_file is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    try:
        main(arguments)
    except SystemExit as ending:
        return ending.code
    except BaseException:
        traceback.print_exc()
        return 1


def _serve():
    for module in (
        "cli.convert",
        "cli.inspect",
        "cli.score",
        "importer.tensorflow.pipeline",
        "passes.preparation",
        "runtime.scorer",
    ):
        importlib.import_module(f"tf2rank.{module}")
    for line in sys.stdin:
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            if not os.fork():
                os.dup2(output.fileno(), 1)
                os.dup2(errors.fileno(), 2)
                status = _run(*json.loads(line))
                sys.stdout.flush()
                os._exit(status)
            _, status, usage = os.wait4(-1, 0)
            texts = [os.pread(file.fileno(), 1 << 24, 0).decode(errors="replace") for file in (output, errors)]
        ending = [os.waitstatus_to_exitcode(status), *texts, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10]
        print(json.dumps(ending), flush=True)


if __name__ == "__main__":
    _serve()
