"""Fuzz tf2rank with atheris. Anything but a tf2rank.Error is a finding, and so is a slow or huge run.

    pip install -e '.[dev,fuzz]'
    python -m scripts.fuzz TARGET SECONDS [libFuzzer flags]

Targets: checkpoint, graph, text (the loader's), expression, tbf, json (constant files), records, data, importer,
package, bytecode, module (StableHLO). A finding's input is saved in the current folder; give it in place of the flags
to run it again.
"""

import contextlib
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tf2rank"]):
    from scripts.fuzz import loader, modules, parsers, pipeline
    from tf2rank import Error

TARGETS = loader.TARGETS | modules.TARGETS | parsers.TARGETS | pipeline.TARGETS
_SLOW_SECONDS = {"importer": 60}  # instrumented, an endless loop takes half of that to reach the limit on turns


def main():
    if len(sys.argv) < 3 or sys.argv[1] not in TARGETS or not sys.argv[2].isdigit():
        sys.exit(__doc__)
    program, target, seconds, *more = sys.argv
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as corpus:
        seeds, run = TARGETS[target](Path(scratch))
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)

        def try_one(data):
            with contextlib.suppress(Error):
                run(data)

        inputs = [] if any(Path(argument).is_file() for argument in more) else [corpus]
        flags = [f"-max_total_time={seconds}", f"-timeout={_SLOW_SECONDS.get(target, 10)}", "-rss_limit_mb=4096", *more]
        atheris.Setup([program, *flags, *inputs], try_one)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
