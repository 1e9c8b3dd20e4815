"""Plant small faults in the packages of the testdata models, and count those that verify catches.

    python -m scripts.benchmark_verify [--each N] [--only NAME] [--seed N] [--write]

Forests are verified against TensorFlow if ydf-tf is installed, and else against their recorded answers. A binding is
text that only Vespa runs, so without a new conversion it is verified with --engine vespa, which needs Java.
Exits 1 if verify misses a mutant, or catches under 95% without a new conversion.
"""

import argparse
import sys
import tempfile
import traceback
import warnings
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import tf2rank
from scripts import figures
from scripts.benchmark_verify.mutants import mutants_of
from scripts.benchmark_verify.trials import Original, as_a_fault_of_the_compiler, planted
from tests.recorded import cases
from tf2rank.errors import ExpressionError, PackageError

PAGE = Path(__file__).resolve().parents[2] / "docs" / "verify.md"
KINDS = ("weight", "table row", "word", "threshold", "operator", "default", "list cap", "encoder step", "binding")
RARE_KINDS = ("default", "list cap")  # few models have any, so each gives more
BOUND_MODELS = ("assertions", "keras3_in_module", "same_variable_names", "top_labels", "two_meta_graphs")


def converted(case, folder):
    bind = {}
    if case.name in BOUND_MODELS:
        ((name, rows),) = case.inputs.items()
        bind = {name: f"[{', '.join(f'attribute(signal{cell})' for cell in range(rows.shape[1]))}]"}
    tf2rank.convert(case.saved, json_constants=True, bind=bind, **case.options).save(folder)
    return folder


def chosen(folder, each, random):
    by_kind = defaultdict(list)
    for mutant in mutants_of(folder, random):
        by_kind[mutant.kind].append(mutant)
    for kind, own in by_kind.items():
        yield from (own[place] for place in random.permutation(len(own))[: each * (5 if kind in RARE_KINDS else 1)])


def try_mutant(original, mutant, counts):
    with planted(mutant):
        try:
            report = original.verify()
        except (PackageError, ExpressionError):
            counts["does not load"] += 1
            return
        is_caught = report.verdict == "differ"
        if not (report.first_difference or mutant.is_in_accessor or original.has_witness()):
            counts["no witness"] += 1
            print(f"no witness     {original.case} {mutant.kind}: {mutant.what}", flush=True)
            return
        with as_a_fault_of_the_compiler():
            is_caught_alone = original.verify(engine="vespa" if mutant.is_in_accessor else "numpy").verdict == "differ"
    counts.update(
        {(mutant.kind, "all"): 1, (mutant.kind, "caught"): is_caught, (mutant.kind, "alone"): is_caught_alone}
    )
    if not (is_caught and is_caught_alone):
        how = "missed alone" if is_caught else "MISSED"
        print(
            f"{how:14} {original.case}{' (recorded)' * bool(original.reference)} {mutant.kind}: {mutant.what}",
            flush=True,
        )
        counts["missed on recorded rows"] += bool(original.reference) and not is_caught_alone


def table(counts):
    columns = ("all", "caught", "alone")
    rows = [(kind.capitalize(), *(counts[kind, column] for column in columns)) for kind in KINDS]
    total, caught, alone = (sum(row[place] for row in rows) for place in (1, 2, 3))
    lines = ["| One changed | Mutants | Caught | Without a new conversion |", "|---|---|---|---|"]
    lines += [f"| {' | '.join(map(str, row))} |" for row in rows]
    lines += [f"| All | {total} | {caught} ({caught / total:.1%}) | {alone} ({alone / total:.1%}) |", ""]
    lines.append(
        f"Left out were {counts['does not load']} mutants that do not load, and {counts['no witness']} for which no "
        f"row is known that shows a change.\nMisses in models that only recorded answers could judge: "
        f"{counts['missed on recorded rows']}."
    )
    return "\n".join(lines), caught == total and alone >= 0.95 * total


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--each", type=int, default=2, metavar="N", help="mutants of each kind for each model")
    parser.add_argument("--only", action="append", metavar="NAME")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", action="store_true", help="put the table into docs/verify.md")
    arguments = parser.parse_args()

    warnings.simplefilter("ignore", UserWarning)  # those of the conversions
    counts = Counter()
    for case in cases("dense", "features", "sequence", "trees"):
        if case.name in (arguments.only or [case.name]):
            random = np.random.default_rng([arguments.seed, zlib.crc32(case.name.encode())])
            with tempfile.TemporaryDirectory() as scratch:
                original = Original(case, converted(case, Path(scratch) / "app"))
                for mutant in chosen(original.folder, arguments.each, random):
                    try:
                        try_mutant(original, mutant, counts)
                    except Exception:  # it counts as missed
                        print(f"FAILED {case} {mutant.kind}: {mutant.what}\n{traceback.format_exc()}", flush=True)
                        counts[mutant.kind, "all"] += 1
            print(f"{case}: {sum(counts[kind, 'all'] for kind in KINDS)} mutants so far", file=sys.stderr, flush=True)
    text, passes = table(counts)
    print(text)
    if arguments.write:
        figures.write(PAGE, {"mutants": f"{text}\n{figures.machine(['tensorflow', 'numpy'])}"})
    return int(not passes)


if __name__ == "__main__":
    sys.exit(main())
