import argparse
import multiprocessing
import sys
from pathlib import Path

from . import capped, dense, preprocessing, records, refusals, sequences, tf1, tokenizers, vocabularies  # noqa: F401
from .recipes import RECIPES
from .recording import make

MODELS = Path(__file__).resolve().parents[2] / "testdata" / "models"


def main():
    parser = argparse.ArgumentParser(prog="python -m scripts.make_testdata", description="Remake models in testdata/.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(RECIPES)}")
    names = parser.parse_args().names or list(RECIPES)
    if unknown := [name for name in names if name not in RECIPES]:
        parser.error(f"no recipe for {', '.join(unknown)}")
    failed = []
    for name in names:
        # TensorFlow numbers its functions and layers per process: a process each keeps the models independent.
        worker = multiprocessing.get_context("fork").Process(target=make, args=(RECIPES[name], MODELS / name))
        worker.start()
        worker.join()
        if worker.exitcode:
            failed.append(name)
    return f"failed: {' '.join(failed)}" if failed else 0


sys.exit(main())
