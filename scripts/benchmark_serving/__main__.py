"""Times tf2rank beside ONNX Runtime, TensorFlow and YDF, after checking that all give the same scores.

    python -m scripts.benchmark_serving [CORPUS] [--part NAME]... [--only MODEL]... [--baseline CHECKOUT] [--write]

Needs the extra `benchmark`. `--write` puts the figures of the parts that ran, and the chart, into
docs/serving-speed.md. The times of each model of the corpus, and those of the baseline, are only printed.
"""

import argparse
import os
import tempfile
from pathlib import Path

# One thread each. These are read when the libraries load.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES="")

from scripts.benchmark_serving import parts, report

ROOT = Path(__file__).resolve().parents[2]
PARTS = {
    "rank": parts.rank,
    "corpus": parts.corpus,
    "forest": parts.forest,
    "process": parts.process,
    "sizes": parts.sizes,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", nargs="?", type=Path, default=ROOT.parent / "shared" / "corpus")
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--only", action="append", metavar="MODEL")
    parser.add_argument("--forest", type=Path, help="a SavedModel; by default bench/forest/saved beside the corpus")
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT", help="an earlier version, to time beside this one")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    if arguments.write and arguments.only:
        parser.error("--write would publish partial tables; leave out --only")
    folders = {path.parent.name: path.parent for path in sorted(arguments.corpus.resolve().rglob("case.json"))}
    folders = {name: folder for name, folder in folders.items() if name in (arguments.only or folders)}
    if not folders:
        parser.error(f"there is no such model under {arguments.corpus}")

    sections = {"machine": report.Section(report.machine())}
    with tempfile.TemporaryDirectory() as scratch:
        forest = arguments.forest or arguments.corpus.resolve().parent / "bench" / "forest" / "saved"
        setting = parts.Setting(folders, Path(scratch), forest, arguments.baseline and arguments.baseline.resolve())
        for name in arguments.part or PARTS:
            sections[name] = PARTS[name](setting)
            print(sections[name].text, end="\n\n", flush=True)
    if arguments.write:
        report.write(ROOT / "docs" / "serving-speed.md", sections)


if __name__ == "__main__":
    main()
