"""Verify every model of a corpus in one process: a folder of folders laid out like those in testdata/models.

    python scripts/verify_corpus.py [CORPUS ...] [--engine vespa] [--only NAME]

Each model runs on rows drawn from it or, if TensorFlow cannot run it, against its recorded answers.
Exits 1 if any disagrees. A model that does not convert is counted apart.
"""

import argparse
import json
import sys
import time
from collections import Counter
from pathlib import Path

import tf2rank
from tf2rank.agreement.tensorflow_engine import CannotRun
from tf2rank.errors import ConversionError

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"
CONVERT_OPTIONS = ("tags", "signature", "outputs", "query", "shapes", "constants")


def verify_case(folder, case, arguments):
    """The outcome and a line about it."""
    keywords = {key: case[key] for key in CONVERT_OPTIONS if case.get(key)} | {"engine": arguments.engine}
    try:
        try:
            drawn = {"rows": arguments.rows, "seed": arguments.seed, "gradients": arguments.gradients}
            report, outcome = tf2rank.verify(folder / "saved", **drawn, **keywords), "agrees"
        except CannotRun as error:
            if arguments.gradients:
                return "not differentiable", str(error)
            report, outcome = tf2rank.verify(folder / "saved", expected=folder, **keywords), "agrees as recorded"
    except ConversionError as error:
        return "not differentiable" if arguments.gradients else "does not convert", " ".join(str(error).split())[:160]
    except tf2rank.Error as error:
        return "FAILS", str(error)
    if not report:
        return "FAILS", f"\n{report}\n"
    checked = [*report.outputs, *report.gradients]
    notes = [f"{report.rows} rows", f"largest error {max(output.max_absolute_error for output in checked):.1g}"]
    notes += [f"{count} refused by both"] if (count := report.refused["both"].count) else []
    notes += [f"{count} cells put down to rounding"] if (count := sum(o.excused_cells for o in checked)) else []
    notes += [f"{kind} {found.reached}/{found.total}" for kind, found in report.coverage.items()]
    return outcome, ", ".join(notes + [warning.partition(" from row")[0][:80] for warning in report.warnings])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", nargs="*", type=Path, default=[CORPUS], metavar="CORPUS")
    parser.add_argument("--engine", choices=["numpy", "compiled", "vespa"], default="numpy")
    parser.add_argument("--only", action="append", metavar="NAME")
    parser.add_argument("--kind", action="append", help="dense, features, sequence or trees")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gradients", action="store_true")
    arguments = parser.parse_args()

    outcomes = Counter()
    for path in sorted(path for corpus in arguments.corpora for path in corpus.rglob("case.json")):
        folder, case = path.parent, json.loads(path.read_text(encoding="utf-8"))
        is_chosen = folder.name in (arguments.only or [folder.name]) and case["kind"] in (
            arguments.kind or [case["kind"]]
        )
        if is_chosen and case["kind"] != "refuse":
            start = time.perf_counter()
            outcome, detail = verify_case(folder, case, arguments)
            outcomes[outcome] += 1
            print(f"{outcome:19} {folder.name:30} {time.perf_counter() - start:5.1f} s  {detail}", flush=True)
    agreeing = outcomes["agrees"] + outcomes["agrees as recorded"]
    counts = ", ".join(f"{outcome}: {count}" for outcome, count in sorted(outcomes.items()))
    print(f"{agreeing} of {outcomes.total()} agree on the {arguments.engine} engine ({counts})")
    return int(outcomes["FAILS"] > 0 or not agreeing)


if __name__ == "__main__":
    sys.exit(main())
