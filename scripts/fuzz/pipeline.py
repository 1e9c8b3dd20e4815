"""Targets that run the whole pipeline: converting a changed graph, and scoring with a changed package."""

import itertools
import random
import shutil

import tf2rank
import tf2rank.encoding.encoder
import tf2rank.passes.preparation
import tf2rank.runtime.scorer  # what is imported later is not instrumented
from scripts.fuzz.support import AnyChecksum, rewrite
from tests.damage.mutation import mutated
from tests.damage.sample_package import write_sample
from tests.recorded import Case, cases
from tf2rank.importer.tensorflow.ops import extended  # noqa: F401
from tf2rank.vespa.package import reader

_LARGEST_GRAPH_BYTES = 150_000  # keeps each run short
_CHOICES = 16
_LONGEST_CUT = 16


def importer_target(scratch):
    """Each two bytes of an input are a choice: of a model, then of the changes to its graph."""
    graphs = {case: case.saved / "saved_model.pb" for case in cases()}
    models = [case for case, path in graphs.items() if path.exists() and path.stat().st_size < _LARGEST_GRAPH_BYTES]
    for case in models:
        shutil.copytree(case.saved, scratch / case.name)

    def run(data):
        numbers = (int.from_bytes(data[start : start + 2], "little") for start in range(0, len(data), 2))

        def choose(options):
            return options[next(numbers, 0) % len(options)]

        case = choose(models)
        rewrite(scratch / case.name / "saved_model.pb", mutated(graphs[case].read_bytes(), choose))
        tf2rank.convert(scratch / case.name, **case.options)

    choices = [random.Random(number).randbytes(2 * _CHOICES) for number in range(len(models))]
    return [number.to_bytes(2, "little") + rest for number, rest in enumerate(choices)], run


def package_target(scratch):
    """An input is an edit: a byte chooses the file, two the place, and one how much the remaining bytes replace."""
    packages = {write_sample(scratch).package: {"word": ["word7", "other"], "x": [[1.0, 2.0, 3.0, 4.0]] * 2}}
    for case in map(Case, ("keras2_text", "columns_embedding_bags")):
        tf2rank.convert(case.saved, **case.options).save(scratch / case.name)
        packages[scratch / case.name] = case.inputs
    files = [
        (folder, path, path.read_bytes())
        for folder in packages
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".json", ".profile", ".expression", ".tbf", ".bin") and path.is_file()
    ]
    reader.digest_of = lambda path: AnyChecksum()

    def run(data):
        folder, path, sound = files[sum(data[:1]) % len(files)]
        start = int.from_bytes(data[1:3], "little") % len(sound)
        rewrite(path, sound[:start] + data[4:] + sound[start + sum(data[3:4]) % _LONGEST_CUT :])
        try:
            tf2rank.load(folder, engine="numpy")(packages[folder])
        finally:
            rewrite(path, sound)

    edits = (b"\0", b"\0-", b"\x010", b"\x019999999999")
    places = (random.Random(number).randbytes(2) for number in itertools.count())
    return [bytes([number]) + next(places) + edit for number in range(len(files)) for edit in edits], run


TARGETS = {"importer": importer_target, "package": package_target}
