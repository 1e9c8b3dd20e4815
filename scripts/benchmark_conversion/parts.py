"""What is measured."""

import shutil
import sys

from scripts.benchmark_conversion.processes import medians
from scripts.benchmark_conversion.report import Section

EMBEDDING_WIDTH = 64
LOAD_IN_YDF = "import sys, ydf; m = ydf.load_model(sys.argv[1]); m.predict({f: [0.0] for f in m.input_feature_names()})"


def growth(small, large, what):
    time, memory = large.cpu_seconds / small.cpu_seconds, large.peak_bytes / small.peak_bytes
    return f"Ten times the {what} take {time:.1f} times the CPU time and {memory:.1f} times the memory."


def beside_tf2onnx(bench, saved, rounds):
    """They take turns, after a round that fills the caches."""
    turns = [(bench.convert(saved), bench.tf2onnx(saved)) for _ in range(rounds + 1)]
    ours, theirs = map(medians, zip(*turns[1:], strict=True))
    return {"tf2rank convert": ours, "tf2onnx": theirs}


def mlp(bench):
    folder = next(bench.corpus.rglob("bench_mlp"), None) or sys.exit(f"there is no bench_mlp under {bench.corpus}")
    costs = beside_tf2onnx(bench, folder / "saved", rounds=5)
    bench.run("-m", "scripts.benchmark_conversion.check", bench.package, folder)
    ours, theirs = costs.values()
    wall, cpu = theirs.wall_seconds / ours.wall_seconds, theirs.cpu_seconds / ours.cpu_seconds
    return Section("Process", costs, [f"That is {wall:.1f} times as fast as tf2onnx, and {cpu:.1f} by CPU time."])


def lstm(bench):
    folder = bench.made("lstm")
    bench.convert_and_check(folder)
    costs = beside_tf2onnx(bench, folder / "saved", rounds=1)
    return Section("Process", costs)


def forest(bench):
    folder = bench.made("forest")
    ours = bench.convert_and_check(folder, runs=3)
    theirs = medians([bench.run("-c", LOAD_IN_YDF, folder / "saved" / "assets") for _ in range(3)])
    return Section("Process", {"tf2rank convert": ours, "YDF: load, and predict one row": theirs})


def vocabulary(bench):
    sizes = (100_000, 1_000_000)
    costs = {f"{words:,}": bench.convert_and_check(bench.made("vocabulary", words), runs=3) for words in sizes}
    small, large = costs.values()
    share = large.peak_bytes / (sizes[-1] * EMBEDDING_WIDTH * 4)
    return Section("Words", costs, [growth(small, large, "words"), f"Memory is {share:.1f} times the weights."])


def graph(bench):
    sizes = (10_000, 100_000)
    wide = {f"{n:,}, converted": bench.convert_and_check(bench.made("wide_graph", n), runs=3) for n in sizes}
    chains = {
        f"{nodes:,} in a chain, refused": bench.convert(bench.made("chain", nodes) / "saved", status=2, message="Vespa")
        for nodes in sizes
    }
    remarks = [growth(*wide.values(), "nodes"), growth(*chains.values(), "nodes in a chain")]
    return Section("Nodes", wide | chains, remarks)


def weights(bench):
    costs = {}
    for megabytes in (250, 2500):
        folder = bench.made("weights", megabytes)
        try:
            costs[f"{megabytes:,} MB"] = bench.convert_and_check(folder)
        finally:
            shutil.rmtree(folder)
            shutil.rmtree(bench.package, ignore_errors=True)
    return Section("Weights", costs, [growth(*costs.values(), "weights")])


def score(bench):
    bench.convert(bench.made("scored_model") / "saved")
    files = {f"{count:,}": bench.made("rows", count) / "rows.csv" for count in (100_000, 1_000_000)}
    turns = [[bench.run("-m", "tf2rank", "score", bench.package, file) for file in files.values()] for _ in range(3)]
    costs = dict(zip(files, map(medians, zip(*turns, strict=True)), strict=True))
    return Section("Rows", costs, [growth(*costs.values(), "rows")])


PARTS = {part.__name__: part for part in (mlp, lstm, forest, vocabulary, graph, weights, score)}
