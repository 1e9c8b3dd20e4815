"""The measurements. Each takes the `Setting`, and gives a section of the page."""

import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tf2rank
from scripts.benchmark_serving import large
from scripts.benchmark_serving.contestants import TensorFlow, microseconds, onnx_runtime, package, require_agreement
from scripts.benchmark_serving.report import Section, chart, figure, table
from scripts.benchmark_serving.rows import distinct_inputs
from tests.recorded import Case
from tf2rank.model import runner_of

CHECKOUT = Path(tf2rank.__file__).parents[1]
DOCUMENTS = (1, 100, 1000)
DENSE = ("bench_mlp", "bench_cross", "bench_two_tower", "bench_dcn")
REQUESTS = 8  # different ones, taken in turn, so that no branch or embedding row is the same each time
LARGE_BATCH = 100_000

FIRST_SCORE = """
import sys, numpy, tf2rank
tf2rank.load(sys.argv[1]).rank({}, {sys.argv[2]: numpy.ones((1, 136), numpy.float32)})
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")), flush=True)
"""


class Setting(NamedTuple):
    folders: dict[str, Path]  # the corpus's, by name
    scratch: Path
    forest: Path  # a SavedModel
    baseline: Path | None  # a checkout of an earlier version


def rank(setting):
    folders, scratch = setting[:2]
    rows, speedups = [], {}
    for name in (name for name in DENSE if name in folders):
        case = Case(str(folders[name]))
        model = tf2rank.load(package(case, scratch))
        session, tensorflow = onnx_runtime(case, scratch), TensorFlow(case)
        for count in DOCUMENTS:
            requests = [_request(case, count, seed) for seed in range(REQUESTS)]
            feeds = [_query_in_each_row(*request, count) for request in requests]
            for request, feed in zip(requests, feeds, strict=True):
                (from_tensorflow,) = tensorflow(tensorflow.tensors(feed)).values()
                for theirs in (session.run(None, feed)[0], from_tensorflow.numpy()):
                    require_agreement(name, model.rank(*request), theirs.ravel())
            ours, onnx, original = microseconds(
                [
                    (model.rank, requests),
                    (session.run, [(None, feed) for feed in feeds]),
                    (tensorflow, [(tensorflow.tensors(feed),) for feed in feeds]),
                ]
            )
            speedups[name, count] = onnx / ours
            rows.append([f"`{name}`", count, *map(figure, (ours, onnx, original)), f"**{onnx / ours:.2f}**"])
    header = ["Model", "Documents", "tf2rank, µs", "ONNX Runtime, µs", "TensorFlow, µs", "Times ONNX Runtime"]
    return Section(table(header, rows), chart(speedups))


def _request(case, count, seed):
    """A query and its documents: random numbers, and ids from the range of the recorded ones."""
    generator = np.random.default_rng(seed)
    query, documents = {}, {}
    for name, recorded in case.inputs.items():
        shape = (count, *recorded.shape[1:])
        is_id = recorded.dtype.kind == "i"
        values = generator.integers(0, recorded.max() + 1, shape) if is_id else generator.normal(size=shape)
        if name in case.options.get("query", ()):
            query[name] = values.astype(recorded.dtype)[0]
        else:
            documents[name] = values.astype(recorded.dtype)
    return query, documents


def _query_in_each_row(query, documents, count):
    return documents | {name: np.repeat(np.asarray(value)[None], count, axis=0) for name, value in query.items()}


def process(setting):
    folders, scratch = setting[:2]
    case = Case(str(folders["bench_mlp"]))
    folder, (name,) = package(case, scratch), case.inputs
    starts = [_first_score(folder, name) for _ in range(7)]
    seconds, mebibytes = (statistics.median(column) for column in zip(*starts, strict=True))

    request = _request(case, LARGE_BATCH, 0)
    models = [tf2rank.load(folder, threads=threads) for threads in (1, 2)]
    require_agreement("two threads", models[1].rank(*request), models[0].rank(*request), tolerance=0)
    one, two = microseconds([(model.rank, [request]) for model in models], rounds=20)
    rows = [
        ["From process start to the first score", f"{seconds:.2f} s"],
        ["Peak resident memory of that process", f"{mebibytes:.0f} MiB"],
        [
            f"Two threads against one, {LARGE_BATCH:,} documents",
            f"{one / two:.2f} times ({figure(two / 1000)} ms against {figure(one / 1000)} ms)",
        ],
    ]
    return Section(table(["`bench_mlp`", "Measured"], rows))


def _first_score(folder, name):
    start = time.perf_counter()
    command, environment = [sys.executable, "-c", FIRST_SCORE, folder, name], large.environment(folder, CHECKOUT)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as child:
        kibibytes = int(child.stdout.readline())
        return time.perf_counter() - start, kibibytes / 1024


def forest(setting):
    import ydf

    ydf.verbose(0)
    theirs = ydf.load_model(str(setting.forest / "assets"), ydf.ModelIOOptions(file_prefix="forest_"))
    tf2rank.convert(setting.forest).save(setting.scratch / "forest")
    model, rows = tf2rank.load(setting.scratch / "forest"), []
    numbers = np.random.default_rng(0).normal(size=(8000, large.FEATURES)).astype(np.float32)
    columns = large.by_column(numbers)
    require_agreement("forest", model.rank({}, {"numbers": numbers}), theirs.predict(columns))
    for count in DOCUMENTS:
        requests = [({}, {"numbers": part}) for part in np.split(numbers, len(numbers) // count)]
        times = [
            (
                microseconds([(model.rank, requests)], rounds=1)[0],
                theirs.benchmark(columns, 0.01, 0.01, count, num_threads=1).duration_per_example * count * 1e6,
            )
            for _ in range(20)
        ]
        ours, engine = np.min(times, axis=0)
        rows.append([count, figure(ours), figure(engine), f"**{engine / ours:.2f}**"])
    return Section(table(["Documents", "tf2rank, µs", "YDF, µs", "Times"], rows))


def sizes(setting):
    checkouts = [CHECKOUT, *filter(None, [setting.baseline])]
    trees = large.FIRST_SCORE.format(documents=f"dict(numbers=np.ones((1, {large.FEATURES}), np.float32))")
    words = large.FIRST_SCORE.format(documents="dict(word=['word77'])")
    rows = []
    for title, save, script, runs in [
        ("One document of 250 string and 250 number columns", large.save_wide, large.ONE_WIDE_DOCUMENT, 3),
        (
            "Process start to first score, 1,000 trees",
            lambda folder: large.save_trees(folder, setting.forest),
            trees,
            9,
        ),
        ("Process start to first score, a million words", large.save_words, words, 5),
    ]:
        saved = setting.scratch / f"saved{len(rows)}"
        save(saved)
        packages = [(large.converted(saved, checkout, number), checkout) for number, checkout in enumerate(checkouts)]
        found = np.array([[large.measure(script, *own) for own in packages] for _ in range(runs)])
        require_agreement(title, found[0, :1, 0], found[0, -1:, 0])
        ours, *earlier = np.median(found[..., 1], axis=0) * 1000
        rows.append([title, figure(ours)])
        for ms in earlier:
            print(f"{title}: the baseline takes {figure(ms)} ms, {ms / ours:.2f} times as long", flush=True)
    return Section(table(["", "CPU time, ms"], rows))


def corpus(setting):
    rows, with_strings, numeric, left_out = [], {}, {}, []
    for name, folder in setting.folders.items():
        case = Case(str(folder))
        if case.kind == "refuse":
            continue
        model = tf2rank.load(package(case, setting.scratch))
        try:
            tensorflow = TensorFlow(case)
            tensorflow(tensorflow.tensors(case.inputs))
        except Exception:  # TensorFlow's loader and kernels raise errors of many classes
            left_out.append(f"`{name}`")
            continue
        times = [_beside_tensorflow(case, model, tensorflow, count) for count in DOCUMENTS]
        cells = [f"{figure(ours)} (**{theirs / ours:.2f}**)" for ours, theirs in times]
        has_strings = any(values.dtype == object for values in case.inputs.values())
        (with_strings if has_strings else numeric)[name] = [theirs / ours for ours, theirs in times]
        if has_strings and min(with_strings[name]) < 2:
            rows.append([f"`{name}`", *cells])
        print(name, *cells, file=sys.stderr, flush=True)

    groups = {"with strings or records": with_strings, "of numbers alone": numeric}
    summary = [
        [
            f"{len(ratios)} models {title}",
            *(f"{np.median(at):.1f} ({min(at):.1f})" for at in zip(*ratios.values(), strict=True)),
        ]
        for title, ratios in groups.items()
        if ratios
    ]
    counts = ["1 row", "100 rows", "1,000 rows"]
    lines = [
        table(["Times as fast: median (least)", *counts], summary),
        *([f"This TensorFlow cannot run {', '.join(left_out)}."] if left_out else []),
        f"Those with strings or records are twice as fast or more at each size{', but for these:' if rows else '.'}",
        *([table(["µs (times as fast)", *counts], rows)] if rows else []),
    ]
    return Section("\n\n".join(lines))


def _beside_tensorflow(case, model, tensorflow, count):
    requests = [
        distinct_inputs(case, runner_of(model).encoder.interface, count, seed) for seed in range(8 if count == 1 else 2)
    ]
    tensors = list(map(tensorflow.tensors, requests))
    wanted = tensorflow(tensors[0])
    for output, values in model(requests[0]).items():
        require_agreement(case.folder.name, values, wanted[output].numpy(), case.description.get("tolerance", 1e-4))
    return microseconds([(model, [(x,) for x in requests]), (tensorflow, [(x,) for x in tensors])])
