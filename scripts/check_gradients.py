"""Compares `Model.gradient` with `tf.GradientTape`, and checks that integrated gradients add up, on a corpus.

python scripts/check_gradients.py [CORPUS] [--kind dense]
"""

import argparse
import json
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf2rank
from tf2rank.explanation import explain
from tf2rank.model import runner_of

OPTIONS = ("tags", "signature", "outputs", "query", "shapes")
TOLERANCE = 1e-4  # of the largest derivative
TOLERANCE_IN_FLOAT16 = 5e-3  # where TensorFlow computes in float16, whose precision is 1e-3


class NoReference(Exception):
    """TensorFlow cannot load or differentiate the model."""


@contextmanager
def in_tensorflow():
    try:
        yield
    except (LookupError, OSError, RuntimeError, tf.errors.OpError) as error:
        raise NoReference(str(error).splitlines()[0][:100]) from error


@in_tensorflow()
def tape_gradients(function, inputs, output, cell):
    """Of one cell of the output, summed over the rows. Inputs that TensorFlow gives no gradient are left out."""
    tensors = {name: tf.constant(values) for name, values in inputs.items()}
    floats = {name: tensor for name, tensor in tensors.items() if tensor.dtype.is_floating}
    with tf.GradientTape() as tape:
        tape.watch(floats)
        total = tf.reduce_sum(tf.reshape(function(**tensors)[output.name], [-1, output.step.width])[:, cell])
    found = tape.gradient(total, floats)
    return {name: tf.convert_to_tensor(values).numpy() for name, values in found.items() if values is not None}


def check(folder, case):
    """The largest relative error, its bound, and the most that integrated gradients miss. None without a gradient."""
    model = tf2rank.convert(folder / "saved", **{key: case[key] for key in OPTIONS if case.get(key)})
    inputs = dict(np.load(folder / "inputs.npz"))
    if (folder / "inputs.json").exists():
        strings = json.loads((folder / "inputs.json").read_text(encoding="utf-8"))
        inputs.update({name: np.array(values, object) for name, values in strings.items()})
    with in_tensorflow():
        loaded = tf.saved_model.load(str(folder / "saved"), tags=case.get("tags"))
    function = loaded.signatures[case.get("signature") or "serving_default"]
    interface = runner_of(model).package.interface
    errors, missed = [], [0.0]
    for output in interface.outputs:
        if not output.dtype.startswith("float"):
            continue
        for cell in sorted({0, output.step.width - 1}):
            of = f"{output.name}[{cell}]"
            ours = model.gradient(inputs, of=of)
            for name, expected in tape_gradients(function, inputs, output, cell).items():
                errors.append(np.abs(ours[name] - expected).max() / max(np.abs(expected).max(), 1e-30))
        rows = {feature.name: inputs[feature.name].reshape(-1, *feature.shape)[:16] for feature in interface.features}
        found = explain(model, rows, "integrated", of=f"{output.name}[0]")
        rounding = 1e-6 * np.maximum(np.abs(found.scores), np.abs(found.baseline_scores)) + 1e-30
        missed.append(np.max(np.abs(found.missed) / (np.abs(found.scores - found.baseline_scores) + rounding)))
    tolerance = TOLERANCE_IN_FLOAT16 if "DT_HALF" in str(function.graph.as_graph_def().library) else TOLERANCE
    return (np.max(errors), tolerance, np.max(missed)) if errors else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, default=Path("../shared/corpus"))
    parser.add_argument("--kind", default="dense")
    arguments = parser.parse_args()
    agreeing = compared = 0
    for path in sorted(arguments.corpus.rglob("case.json")):
        case, name = json.loads(path.read_text(encoding="utf-8")), path.parent.name
        if case["kind"] != arguments.kind:
            continue
        try:
            result = check(path.parent, case)
        except tf2rank.Error as error:
            compared += 1
            print(f"{name:32} FAILS: {error}")
            continue
        except NoReference as error:
            print(f"{name:32} not compared: {error}")
            continue
        if result is None:
            print(f"{name:32} not compared: TensorFlow gives no gradient")
            continue
        error, tolerance, missed = result
        agrees = error <= tolerance and missed <= 0.01
        compared, agreeing = compared + 1, agreeing + agrees
        print(f"{name:32} {'agrees ' if agrees else 'DIFFERS'}  error {error:.1e}  integrated misses {missed:.2%}")
    print(f"{agreeing} of {compared} agree")
    return agreeing != compared


if __name__ == "__main__":
    sys.exit(main())
