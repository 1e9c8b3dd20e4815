"""Time `tf2rank encode` and `tf2rank score` on large files, by CPU time, each beside its peer.

    python -m scripts.benchmark_files SAVED [--query age] [--baseline CHECKOUT] [--write]

`encode` reads JSON Lines; its peer is a Python loop that only loads and dumps each line of the resulting feed.
`score` reads CSV; its peer is the same command in the checkout given with --baseline, and both must print the same.
The rows are drawn from the model's inputs, and are all different. Times include the start of each process.
`--write` puts the figures, but not the baseline's, into docs/data-files.md.
"""

import argparse
import csv
import filecmp
import json
import math
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts import figures

ROOT = Path(__file__).resolve().parents[1]
LOOP = """
import json, sys
for line in open(sys.argv[1], encoding="utf-8"):
    sys.stdout.write(json.dumps(json.loads(line)) + "\\n")
"""
INPUTS = "import json, sys, tf2rank; print(json.dumps(list(tf2rank.load(sys.argv[1]).inputs.values()), default=str))"


def measured(arguments, out, checkout=ROOT):
    """CPU seconds and peak MiB. This process stays small, as a child's peak starts from its parent's."""
    environment = {**os.environ, "PYTHONPATH": str(checkout), "OPENBLAS_NUM_THREADS": "1"}
    environment.pop("PYTHONUNBUFFERED", None)  # which would slow the peer's loop down
    with open(out, "wb") as file:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=file, env=environment, cwd=checkout)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def drawn_rows(inputs, count, largest_id):
    draw = random.Random(0)

    def item(dtype):
        if dtype == "string":
            return f"w{draw.randrange(50_000)}"
        if dtype == "bool":
            return draw.random() < 0.5
        return round(draw.uniform(0, 100), 4) if "float" in dtype else draw.randrange(largest_id)

    def value(dtype, shape):
        return [item(dtype) for _ in range(math.prod(shape))] if math.prod(shape) > 1 else item(dtype)

    for number in range(count):
        row = {
            name: [value(dtype, shape) for _ in range(draw.randrange(5))] if is_list else value(dtype, shape)
            for name, dtype, shape, is_list, *_ in inputs
        }
        yield {"doc_id": f"d{number}", **row}


def write_json(path, rows):
    with open(path, "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def write_csv(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.writer(file)
        for number, row in enumerate(rows):
            if not number:
                writer.writerow(row)
            writer.writerow(json.dumps(cell) if isinstance(cell, list) else cell for cell in row.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("saved", type=Path)
    parser.add_argument("--query", help="as for convert")
    parser.add_argument("--baseline", type=Path, help="a checkout whose `score` to compare with")
    parser.add_argument("--documents", type=int, default=200_000, help="rows to encode; 0 leaves that out")
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows to score; 0 leaves that out")
    parser.add_argument("--largest-id", type=int, default=1_000_000, help="integers are drawn below this")
    parser.add_argument("--repeats", type=int, default=3, help="of `encode` and its peer, in turn; the least counts")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    table = ["| Command | CPU time, s | Peak memory, MiB |", "|---|---:|---:|"]

    def note(title, seconds, memory=None):
        table.append(f"| {title} | {seconds:.1f} | {'' if memory is None else round(memory)} |")
        print(table[-1], flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        app, rows, out, other = (Path(scratch, name) for name in ("app", "rows", "out", "other"))
        convert = [
            "-m",
            "tf2rank",
            "convert",
            options.saved.resolve(),
            *(["--query", options.query] if options.query else []),
        ]
        measured([*convert, "-o", app], out)
        measured(["-c", INPUTS, app], out)
        inputs = json.loads(out.read_text())

        if count := options.documents:
            write_json(rows, drawn_rows(inputs, count, options.largest_id))
            encode = ["-m", "tf2rank", "encode", app, rows, "--id", "doc_id"]
            runs = [(measured(encode, out), measured(["-c", LOOP, out], other)) for _ in range(options.repeats)]
            (ours, memory), (peer, _) = map(min, zip(*runs, strict=True))
            note(f"`encode --id`, {count:,} rows of JSON Lines", ours, memory)
            note("A Python loop that only does `json.loads` and `json.dumps` on the resulting feed", peer)
            print(f"encode takes {ours / peer:.2f} times as long as the loop", flush=True)
            for copies in (5, 10):  # with new ids, to show that memory levels off
                with open(other, "w") as file:
                    for copy in range(copies):
                        with open(rows) as lines:
                            file.writelines(line.replace(': "', f': "{copy}', 1) for line in lines)
                seconds, memory = measured([*encode[:4], other, *encode[5:]], os.devnull)
                note(f"`encode --id`, {copies * count:,} rows", seconds, memory)

        if count := options.rows:
            write_csv(rows, drawn_rows(inputs, count, options.largest_id))
            ours, memory = measured(["-m", "tf2rank", "score", app, rows], out)
            note(f"`score`, {count:,} rows of CSV", ours, memory)
            if options.baseline:
                before, app = options.baseline.resolve(), Path(scratch, "app before")
                measured([*convert, "-o", app], other, before)
                peer, memory = measured(["-m", "tf2rank", "score", app, rows], other, before)
                same = "the same" if filecmp.cmp(out, other, shallow=False) else "DIFFERENT"
                print(f"the baseline's score: {peer:.1f} s, {peer / ours:.1f} times as long; {same} output")
    if options.write:
        section = "\n".join([*table, "", figures.machine(["pyarrow", "msgspec"])])
        figures.write(ROOT / "docs" / "data-files.md", {"speed": section})


if __name__ == "__main__":
    main()
