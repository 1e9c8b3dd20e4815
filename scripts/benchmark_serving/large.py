"""Models that are large in one way each, and what is measured of them in a process of its own.

That process imports tf2rank from a given checkout, so an earlier version can be measured in the same run.
"""

import os
import shutil
import subprocess
import sys

import numpy as np

from scripts.benchmark_serving.contestants import tensorflow

COLUMNS, WORDS, TREES, FEATURES = 250, 1_000_000, 1000, 136

_LOAD = "import sys, time, numpy as np, tf2rank\nmodel = tf2rank.load(sys.argv[1])\n"
FIRST_SCORE = _LOAD + "print(model.rank({{}}, {documents})[0], time.process_time())"
ONE_WIDE_DOCUMENT = (
    _LOAD
    + f"""
random, times = np.random.default_rng(0), []
for _ in range(200):
    document = {{f"s{{c}}": np.array([b"w%d_%d" % (c, random.integers(25))], object) for c in range({COLUMNS})}}
    document |= {{f"n{{c}}": random.random(1, np.float32) for c in range({COLUMNS})}}
    start = time.process_time()
    (score,) = model.rank({{}}, document)
    times.append(time.process_time() - start)
print(score, np.median(times))
"""
)


def environment(package, checkout):
    """With bytecode cached, as it is for an installed library."""
    cache = str(package.parent / "bytecode")
    return os.environ | {"PYTHONPATH": str(checkout), "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}


def converted(saved, checkout, number):
    """Each version opens a package of its own making."""
    package = saved.with_name(f"{saved.name}-package{number}")
    command = [sys.executable, "-m", "tf2rank", "convert", saved, "-o", package]
    subprocess.run(command, env=environment(package, checkout), cwd=checkout, check=True, capture_output=True)
    return package


def measure(script, package, checkout):
    """The score and the seconds that the script prints."""
    command = [sys.executable, "-c", script, package]
    printed = subprocess.run(
        command, env=environment(package, checkout), cwd=checkout, check=True, stdout=subprocess.PIPE
    ).stdout
    return tuple(map(float, printed.split()))


def _embedding(words, width):
    tf = tensorflow()
    numbers = tf.range(1, len(words) + 1, dtype=tf.int64)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, numbers), 0)
    return table, tf.Variable(tf.random.stateless_normal([len(words) + 1, width], [len(words[0]), 0]))


def save_wide(folder):
    """String columns with a vocabulary and an embedding each, and as many numbers, into one linear layer."""
    tf = tensorflow()
    module = tf.Module()
    module.columns = [_embedding([f"w{column}_{word}" for word in range(20)], 4) for column in range(COLUMNS)]
    module.weights = tf.Variable(tf.random.stateless_normal([5 * COLUMNS, 1], [0, 0]))

    def score(**inputs):
        parts = [tf.gather(rows, table.lookup(inputs[f"s{c}"])) for c, (table, rows) in enumerate(module.columns)]
        return tf.concat(parts + [inputs[f"n{c}"][:, None] for c in range(COLUMNS)], 1) @ module.weights

    kinds = {"s": tf.string, "n": tf.float32}
    specs = {f"{letter}{c}": tf.TensorSpec([None], dtype) for letter, dtype in kinds.items() for c in range(COLUMNS)}
    tf.saved_model.save(module, str(folder), tf.function(score).get_concrete_function(**specs))


def save_words(folder):
    tf = tensorflow()
    module = tf.Module()
    module.table, module.rows = _embedding([f"word{number}" for number in range(WORDS)], 8)
    score = tf.function(lambda word: tf.reduce_sum(tf.tanh(tf.gather(module.rows, module.table.lookup(word))), 1))
    tf.saved_model.save(module, str(folder), score.get_concrete_function(tf.TensorSpec([None], tf.string)))


def save_trees(folder, forest):
    """The graph of the benchmark's forest, around more trees."""
    import ydf

    random = np.random.default_rng(0)
    numbers = random.normal(size=(1500, FEATURES)).astype(np.float32)
    data = by_column(numbers) | {"y": np.sin(numbers @ random.normal(size=FEATURES))}
    learner = ydf.GradientBoostedTreesLearner(
        "y", ydf.Task.REGRESSION, num_trees=TREES, validation_ratio=0.0, num_candidate_attributes=4, shrinkage=0.02
    )
    folder.mkdir()
    learner.train(data, verbose=0).save(str(folder / "assets"), ydf.ModelIOOptions(file_prefix="forest_"))
    shutil.copyfile(forest / "saved_model.pbtxt", folder / "saved_model.pbtxt")


def by_column(numbers):
    return {f"f{column:03}": numbers[:, column].copy() for column in range(FEATURES)}
