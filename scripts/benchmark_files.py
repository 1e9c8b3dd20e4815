"""Time `tf2rank encode` and `tf2rank score` on large files, by CPU time, each beside its peer.

    python scripts/benchmark_files.py SAVED --query age --before ../an-older-checkout

`encode` reads JSON Lines; its peer is a Python loop that only loads and dumps each line of the resulting feed.
`score` reads CSV; its peer is the same command in the checkout given with --before, and both must print the same.
The rows are drawn from the model's inputs, and are all different. Times include the start of each process.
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

ROOT = Path(__file__).resolve().parents[1]
LOOP = """
import json, sys
for line in open(sys.argv[1], encoding="utf-8"):
    sys.stdout.write(json.dumps(json.loads(line)) + "\\n")
"""
INPUTS = "import json, sys, tf2rank; print(json.dumps(list(tf2rank.load(sys.argv[1]).inputs.values()), default=str))"


def measured(arguments, out, checkout=ROOT):
    """CPU seconds and peak megabytes. This process stays small, as a child's peak starts from its parent's."""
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
    parser.add_argument("--before", type=Path, help="a checkout whose `score` to compare with")
    parser.add_argument("--documents", type=int, default=200_000, help="rows to encode; 0 leaves that out")
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows to score; 0 leaves that out")
    parser.add_argument("--largest-id", type=int, default=1_000_000, help="integers are drawn below this")
    parser.add_argument("--repeats", type=int, default=3, help="of `encode` and its peer, in turn; the least counts")
    options = parser.parse_args()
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
            print(
                f"encode, {count:,} rows: {ours:.2f} s, {memory:.0f} MB; the loop {peer:.2f} s; ratio {ours / peer:.2f}"
            )
            for copies in (6, 12):  # with new ids, to show that memory levels off
                with open(other, "w") as file:
                    for copy in range(copies):
                        with open(rows) as lines:
                            file.writelines(line.replace(': "', f': "{copy}', 1) for line in lines)
                seconds, memory = measured([*encode[:4], other, *encode[5:]], os.devnull)
                print(f"encode, {copies * count:,} rows: {seconds:.2f} s, {memory:.0f} MB", flush=True)

        if count := options.rows:
            write_csv(rows, drawn_rows(inputs, count, options.largest_id))
            ours, memory = measured(["-m", "tf2rank", "score", app, rows], out)
            print(f"score, {count:,} rows: {ours:.2f} s, {memory:.0f} MB", flush=True)
            if options.before:
                before, app = options.before.resolve(), Path(scratch, "app before")
                measured([*convert, "-o", app], other, before)
                peer, memory = measured(["-m", "tf2rank", "score", app, rows], other, before)
                same = "the same" if filecmp.cmp(out, other, shallow=False) else "DIFFERENT"
                print(f"score before: {peer:.2f} s, {memory:.0f} MB; {peer / ours:.1f} times as long; {same} output")


if __name__ == "__main__":
    main()
