"""Runs a recipe, then has TensorFlow load what it saved and answer its inputs."""

import contextlib
import io
import json
import os
import shutil
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.saved_model import loader_impl

from .recipes import SAVED, Records

NOT_NEEDED = ("keras_metadata.pb", "fingerprint.pb")


def make(recipe, folder):
    seed = zlib.crc32(folder.name.encode()) % 2**31
    tf.keras.utils.set_random_seed(seed)
    if tf_keras := sys.modules.get("tf_keras"):
        tf_keras.utils.set_random_seed(seed)
    tf.get_logger().setLevel("ERROR")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        with contextlib.redirect_stdout(io.StringIO()):
            inputs = recipe.build(np.random.default_rng(seed))
        given = {inputs.input: serialized(inputs)} if isinstance(inputs, Records) else inputs
        expected = answers(given, recipe.case)
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(SAVED, folder / "saved", ignore=shutil.ignore_patterns(*NOT_NEEDED))
        os.chdir(folder)
    write_json(folder / "case.json", {**recipe.case, "tf_version": tf.__version__}, indent=1)
    if isinstance(inputs, Records):
        write_json(folder / "examples.json", vars(inputs))
    else:
        write_tensors(folder / "inputs", inputs)
    write_tensors(folder / "expected", expected)
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    print(f"{folder.name}: {size / 1000:.0f} kB", flush=True)


def answers(inputs, case):
    has_objects = any(graph.HasField("object_graph_def") for graph in loader_impl.parse_saved_model(SAVED).meta_graphs)
    if has_objects and not case.get("loaded_as_served"):
        model = tf.saved_model.load(SAVED, case["tags"])
        outputs = model.signatures[case["signature"]](**{name: tf.constant(value) for name, value in inputs.items()})
        outputs = {name: value.numpy() for name, value in outputs.items()}
    else:
        with tf.compat.v1.Session(graph=tf.Graph()) as session:
            signature = tf.compat.v1.saved_model.load(session, case["tags"], SAVED).signature_def[case["signature"]]
            feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
            outputs = session.run({name: info.name for name, info in signature.outputs.items()}, feeds)
    return {name: outputs[name] for name in case.get("outputs") or sorted(outputs)}


def serialized(records):
    def feature(name, values):
        if not values:
            return {}
        if isinstance(values[0], str):
            return {"bytes_list": {"value": [text.encode() for text in values]}}
        is_float = records.types.get(name) == "float" or any(isinstance(value, float) for value in values)
        return {"float_list" if is_float else "int64_list": {"value": values}}

    def features(row):
        return {"feature": {name: tf.train.Feature(**feature(name, values)) for name, values in row.items()}}

    def message(row):
        if records.proto == "Example":
            return tf.train.Example(features=features(row))
        lists = {
            name: {"feature": [feature(name, step) for step in steps]} for name, steps in row["feature_lists"].items()
        }
        return tf.train.SequenceExample(context=features(row["context"]), feature_lists={"feature_list": lists})

    return np.array([message(row).SerializeToString() for row in records.rows], dtype=object)


def write_tensors(stem, tensors):
    """Numbers go into an .npz file and strings into a .json file."""
    as_text = np.vectorize(lambda item: item.decode() if isinstance(item, bytes) else item, otypes=[object])
    numbers = {name: value for name, value in tensors.items() if value.dtype != object}
    strings = {name: as_text(value).tolist() for name, value in tensors.items() if value.dtype == object}
    if numbers:
        np.savez_compressed(stem.with_suffix(".npz"), **numbers)
    if strings:
        write_json(stem.with_suffix(".json"), strings)


def write_json(path: Path, value, indent=None):
    path.write_text(json.dumps(value, indent=indent) + "\n", encoding="utf-8")
