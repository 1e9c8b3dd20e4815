"""Measures the time and memory of whole `tf2rank convert` and `tf2rank score` processes.

    python -m scripts.benchmark_conversion [NAME]... [--corpus FOLDER] [--scratch FOLDER] [--write]

Needs Linux or macOS, tensorflow, tf2onnx, ydf and 6 GB of disk. Generated models are kept in the scratch folder,
except the large ones. `--write` puts the figures of the parts that ran into docs/conversion-speed.md.
"""

import argparse
import tempfile
from pathlib import Path

from scripts import figures
from scripts.benchmark_conversion.parts import PARTS
from scripts.benchmark_conversion.processes import ROOT, Bench


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(PARTS)}; default: all")
    parser.add_argument("--corpus", type=Path, default=ROOT.parent / "shared" / "corpus")
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()) / "tf2rank-benchmark")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; there are {', '.join(PARTS)}")

    bench = Bench(arguments.scratch.resolve(), arguments.corpus.resolve())
    for name in arguments.names or PARTS:
        section = PARTS[name](bench)
        print(f"## {name}\n\n{section}\n", flush=True)
        if arguments.write:
            machine = figures.machine(["numpy", "tensorflow", "tf2onnx", "ydf"])
            figures.write(ROOT / "docs" / "conversion-speed.md", {"machine": machine, name: section})


if __name__ == "__main__":
    main()
