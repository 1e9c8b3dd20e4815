"""The reader against jaxlib's, on modules of every age, and on damaged ones."""

import random
from collections import Counter
from contextlib import suppress

import pytest
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

import tf2rank
from tests.stablehlo.cases import control, indexing, movement, products, reductions
from tests.stablehlo.harness import JaxTrial, in_version, trial_of
from tests.stablehlo.modules import NAMES, converter
from tf2rank.importer.stablehlo.bytecode import read_module

# Each release of StableHLO that changed the layout, with the version of the bytecode that it writes.
RELEASES = {"0.9.0": 0, "0.10.0": 1, "0.12.0": 3, "0.14.0": 4, "0.15.0": 6, "1.0.0": 6, "1.8.0": 6}
_CHANGES = 30
CASES = [control.scans, indexing.embeddings, movement.constants, products.convolutions, reductions.any_body]


def _seen_by_jaxlib(data):
    found = Counter()

    def note(operation):
        if operation.name not in ("builtin.module", "func.func", "func.return", "stablehlo.return"):
            types = [ir.RankedTensorType(result.type) for result in operation.results]
            shapes = tuple(tuple(size if size >= 0 else None for size in each.shape) for each in types)
            found[operation.name.rpartition(".")[2], len(operation.operands), shapes] += 1
        return ir.WalkResult.ADVANCE

    with mlir.make_ir_context() as context:
        module = stablehlo.deserialize_portable_artifact(context, data)
        module.operation.walk(note)
    return found


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_reads_the_ops_that_jaxlib_reads(case, release):
    data = in_version(release)(trial_of(case).module)
    assert data[4] >> 1 == RELEASES[release]
    ours = Counter(
        (op.name, len(op.operands), tuple(each.type.shape for each in op.results))
        for op in read_module(data).operations()
    )
    assert ours == _seen_by_jaxlib(data)


@pytest.mark.parametrize("release", ["0.9.0", "0.12.0", "0.14.0", "1.0.0"])
@pytest.mark.parametrize("case", CASES[:3], ids=lambda case: case.name)
def test_old_modules_agree_with_jax(case, release):
    JaxTrial(case, rewrite=in_version(release)).check("numpy")


def test_takes_the_branch_of_the_cpu_among_several_platforms():
    JaxTrial(control.by_platform, platforms=("tpu", "cpu", "cuda")).check("numpy")


@pytest.mark.parametrize(
    ("rewrite", "message"),
    [
        (lambda data: b"func.func @main", "damaged: it is not MLIR bytecode"),
        (lambda data: data[: len(data) // 2], "damaged: it is cut short"),
        (lambda data: data[:4] + bytes([7 << 1 | 1]) + data[5:], "bytecode version 7.*Upgrade tf2rank"),
        (lambda data: data.replace(b"dot_general_v2", b"dot_general_v9"), "dot_general_v9.*Upgrade tf2rank"),
        (lambda data: data.replace(b"func_v1", b"func_v9"), "func_v9.*Upgrade tf2rank"),
    ],
)
def test_says_what_is_wrong_with_a_module(rewrite, message):
    with pytest.raises(tf2rank.Error, match=f"XlaCallModule.*{message}"):
        _ = JaxTrial(movement.constants, rewrite=rewrite).package


@pytest.mark.parametrize("name", NAMES)
def test_changed_bytes_give_nothing_but_our_errors(name, tmp_path):
    (sound, convert), generator, converted = converter(name, tmp_path), random.Random(0), 0
    for _ in range(_CHANGES):
        data = bytearray(sound)
        data[generator.randrange(len(data))] ^= 1 << generator.randrange(8)
        with suppress(tf2rank.Error):
            convert(bytes(data))
            converted += 1
    assert 0 < converted < _CHANGES
