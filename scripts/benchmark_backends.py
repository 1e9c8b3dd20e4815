"""Export Keras models from the TensorFlow and the JAX backend, and compare what each converts to.

    python scripts/benchmark_backends.py [FOLDER]

The exports are kept in the folder, if one is given. Exits 1 if the two packages of a model score differently.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

BACKENDS = ("tensorflow", "jax")
QUERY = ["user"]
IDS = 1000
REPEATS = 4


def _ids(keras, name, *shape):
    return keras.Input(shape, dtype="int32", name=name)


def _tower(layers, hidden, widths, activation="relu"):
    for width in widths:
        hidden = layers.Dense(width, activation)(hidden)
    return hidden


def pointwise_mlp(keras, layers):
    inputs = [keras.Input([32], name="user"), keras.Input([104], name="document")]
    hidden = layers.Concatenate()(inputs)
    for width, activation in [(128, "relu"), (64, "gelu"), (32, "swish")]:
        hidden = layers.Dropout(0.1)(
            layers.Activation(activation)(layers.BatchNormalization()(layers.Dense(width)(hidden)))
        )
    return inputs, layers.Dense(1, "sigmoid")(hidden)


def two_towers(keras, layers):
    inputs = [_ids(keras, "user"), _ids(keras, "document")]
    towers = [layers.Dense(32)(_tower(layers, layers.Embedding(IDS, 32)(ids), [64])) for ids in inputs]
    return inputs, layers.Dot(1, normalize=True)(towers)


def deep_and_cross(keras, layers):
    inputs = [_ids(keras, "user"), _ids(keras, "document"), _ids(keras, "tags", 8)]
    *single, tags = (layers.Embedding(IDS, 16)(ids) for ids in inputs)
    first = crossed = layers.Concatenate()([*single, layers.GlobalAveragePooling1D()(tags)])
    for _ in range(2):
        crossed = first * layers.Dense(48)(crossed) + crossed
    return inputs, layers.Dense(1)(_tower(layers, crossed, [64, 32]))


def gru_over_history(keras, layers):
    inputs = [_ids(keras, "user", 10), _ids(keras, "document")]
    state = layers.GRU(32)(layers.Embedding(IDS, 32)(inputs[0]))
    both = layers.Concatenate()([state, layers.Embedding(IDS, 32)(inputs[1])])
    return inputs, layers.Dense(1, "sigmoid")(_tower(layers, both, [32]))


def cross_encoder(keras, layers):
    inputs = [_ids(keras, "user", 4), _ids(keras, "document", 12)]
    hidden = layers.Embedding(IDS, 32)(layers.Concatenate()(inputs))
    hidden = layers.LayerNormalization()(hidden + layers.MultiHeadAttention(4, 8)(hidden, hidden))
    hidden = layers.LayerNormalization()(hidden + layers.Dense(32)(layers.Dense(64, "gelu")(hidden)))
    return inputs, layers.Dense(1)(layers.GlobalMaxPooling1D()(hidden))


MODELS = (pointwise_mlp, two_towers, deep_and_cross, gru_over_history, cross_encoder)


def export(folder):
    """From the backend that KERAS_BACKEND names, with the same weights for each."""
    import keras

    for build in MODELS:
        inputs, score = build(keras, keras.layers)
        model, generator = keras.Model({each.name: each for each in inputs}, score), np.random.default_rng(0)
        for weight in model.weights:
            low = 0.5 if "variance" in weight.name else -0.3
            weight.assign(generator.uniform(low, low + 0.6, weight.shape))
        model.export(folder / build.__name__, verbose=False)


def measured(saved):
    """The CPU seconds to convert, the work for each document and each query, and the scores of some rows."""
    import tf2rank
    from tf2rank.passes.cost import work
    from tf2rank.vespa.package.reader import read_package

    seconds = []
    with tempfile.TemporaryDirectory() as scratch:
        compiled = os.environ | {
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": f"{scratch}/cache",
        }  # as installed
        for number in range(REPEATS):
            command = [
                sys.executable,
                "-m",
                "tf2rank",
                "convert",
                saved,
                "--query",
                *QUERY,
                "-o",
                f"{scratch}/{number}",
            ]
            before = os.times()
            subprocess.run(command, check=True, capture_output=True, env=compiled)
            seconds.append(sum(os.times()[2:4]) - sum(before[2:4]))
        package, generator = read_package(Path(scratch, "0"), None), np.random.default_rng(0)
        rows = {
            each.name: generator.uniform(0, 9, (20, *each.shape)).astype(each.dtype)
            for each in package.interface.features
        }
        (scores,) = tf2rank.load(Path(scratch, "0"), engine="numpy")(rows).values()
    found = work(package.program)
    return min(seconds), found.per_document + found.other_per_document, found.per_query + found.other_per_query, scores


def compare(folder):
    for backend in BACKENDS:
        if not (folder / backend).exists():
            command = [sys.executable, __file__, "--export", folder / backend]
            subprocess.run(command, check=True, env=os.environ | {"KERAS_BACKEND": backend})
    print("| Model | Work per document: TensorFlow | JAX | Ratio | Work per query: ratio | CPU s: TensorFlow | JAX |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for build in MODELS:
        seconds, document, query, scores = zip(
            *(measured(folder / name / build.__name__) for name in BACKENDS), strict=True
        )
        if not np.allclose(*scores, rtol=1e-4, atol=1e-5):
            sys.exit(f"the packages of {build.__name__} score differently")
        ratios = f"{document[1] / document[0]:.2f} | {max(query[1], 1) / max(query[0], 1):.2f}"
        print(
            f"| {build.__name__} | {document[0]:,} | {document[1]:,} | {ratios} | {seconds[0]:.2f} | {seconds[1]:.2f} |"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--export"]:
        export(Path(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            compare(Path(sys.argv[1] if sys.argv[1:] else temporary))
