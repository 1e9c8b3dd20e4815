"""Recommenders Addons needs an older TensorFlow, so its model is remade apart from the others, in Python 3.11:

pip install tensorflow==2.15.1 tensorflow-recommenders-addons==0.7.2
python -m scripts.make_testdata.dynamic_embeddings
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_recommenders_addons import dynamic_embedding

from .recipes import RECIPES, ROWS, SAVED, recipe
from .recording import make

IDS = np.array([-5, 1, 2, 7, 10**17 + 1, 10**17 + 2])


# The restore op reads the files of a FileSystemSaver, while `tf.saved_model.load` leaves that table empty.
@recipe("features", query=["user"], loaded_as_served=True)
def dynamic_embeddings(rng):
    """Dynamic embeddings of Recommenders Addons: one in two shards, and one that a FileSystemSaver stores."""
    layers, zeros = dynamic_embedding.keras.layers, tf.keras.initializers.Zeros()
    in_files = dynamic_embedding.CuckooHashTableCreator(saver=dynamic_embedding.FileSystemSaver())
    tables = [
        layers.Embedding(3, initializer=zeros, devices=["CPU:0", "CPU:0"], name="users"),
        layers.Embedding(3, initializer=zeros, kv_creator=in_files, name="tag_vectors"),
    ]
    inputs = [tf.keras.Input((width,), dtype=tf.int64, name=name) for name, width in (("user", 1), ("tags", 2))]
    vectors = [tf.keras.layers.Flatten()(table(ids)) for table, ids in zip(tables, inputs, strict=True)]
    model = tf.keras.Model(inputs, tf.keras.layers.Dense(1, name="score")(tf.concat(vectors, 1)))
    for table in tables:
        table.params.upsert(tf.constant(IDS), tf.constant(rng.normal(size=(len(IDS), 3)), tf.float32))
    dynamic_embedding.enable_inference_mode()
    model.save(SAVED, options=tf.saved_model.SaveOptions(namespace_whitelist=["TFRA"]))
    return {"user": rng.choice([*IDS, 3], (ROWS, 1)), "tags": rng.choice([*IDS, 10**17], (ROWS, 2))}


if __name__ == "__main__":
    for name, each in RECIPES.items():
        make(each, Path(__file__).resolve().parents[2] / "testdata" / "models" / name)
