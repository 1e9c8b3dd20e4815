"""What real exports hold around the model: tables that the signature fills, base64, and other libraries' ops."""

from base64 import urlsafe_b64encode

import numpy as np
import tensorflow as tf

from tests.importer.harness import case, stand_in, v1
from tests.importer.inputs import floats
from tests.recorded import serialize

COLOURS = ["red", "blue", "teal", "", "red"]
IDS = np.array([[3, 10**17 + 1], [10**17, 3], [-1, 8], [8, 8], [0, 3]])
VECTORS = np.random.default_rng(0).normal(size=(3, 2)).astype(np.float32)


def filled_table(is_in_call):
    table = tf.raw_ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.float32, shared_name="colours")

    def fill(handle):
        return tf.raw_ops.LookupTableImportV2(table_handle=handle, keys=["red", "blue"], values=[0.5, 2.0])

    def in_call(handle):
        with tf.control_dependencies([fill(handle)]):
            return tf.identity(1)

    return table, tf.function(in_call, autograph=False)(table) if is_in_call else fill(table)


def looked_up(colour, is_in_call):
    table, filled = filled_table(is_in_call)
    with tf.control_dependencies([filled]):
        return tf.raw_ops.LookupTableFindV2(table_handle=table, keys=colour, default_value=-1.0)


@case(colour=COLOURS)
def a_graph_fills_its_table(colour):
    return looked_up(colour, is_in_call=False)


@case(colour=COLOURS, style="function")
def a_signature_fills_its_table(colour):
    return looked_up(colour, is_in_call=False)


@case(colour=COLOURS, style="function")
def a_call_fills_the_table(colour):
    return looked_up(colour, is_in_call=True)


@case(colour=COLOURS, style="function", refused="depends on the model's inputs")
def a_table_filled_from_an_input(colour):
    table = tf.raw_ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.int32)
    tf.raw_ops.LookupTableImportV2(table_handle=table, keys=colour, values=tf.strings.length(colour))
    return tf.raw_ops.LookupTableFindV2(table_handle=table, keys=colour, default_value=-1)


RECORDS = [urlsafe_b64encode(serialize({"x": [n / 7, -n], "s": ["?" * n]}, None, {})) for n in range(5)]


@case(records=[*RECORDS[:3], *(record.rstrip(b"=") for record in RECORDS[3:])])
def records_in_base64(records):
    features = {"x": tf.io.FixedLenFeature([2], tf.float32), "s": tf.io.FixedLenFeature([], tf.string)}
    parsed = tf.io.parse_example(tf.io.decode_base64(records), features)
    return tf.reduce_sum(parsed["x"], 1) + tf.cast(tf.strings.length(parsed["s"]), tf.float32)


@case(text=["cmVk", "", "_-8", "YQ==", "YWI="], raises=[{"text": ["a+b/"] * 5}])
def text_in_base64(text):
    again = tf.io.encode_base64(tf.io.decode_base64(text), pad=True)
    return [tf.strings.length(again), tf.strings.to_hash_bucket_fast(again, 1000)]


def dynamic_embedding(ids, kind, initializer=lambda shape: [0.5, 0.0]):
    """TensorFlow's own mutable table gives the answers. The saved graph has the ops of Recommenders Addons."""
    table = tf.raw_ops.MutableHashTableOfTensorsV2(key_dtype=tf.int64, value_dtype=tf.float32, value_shape=[2])
    keys = tf.constant([3, 8, 10**17 + 1], tf.int64)
    imported = tf.raw_ops.LookupTableImportV2(table_handle=table, keys=keys[:2], values=VECTORS[:2])
    last = {"keys": keys[2:], "values": tf.constant(VECTORS[2:])}
    with tf.control_dependencies([imported]):
        inserted = tf.raw_ops.LookupTableInsertV2(table_handle=table, **last)
    v1.add_to_collection(v1.GraphKeys.TABLE_INITIALIZERS, inserted)
    distinct, places = tf.unique(tf.reshape(ids, [-1]))
    default = initializer([tf.size(distinct), 2])
    found = tf.raw_ops.LookupTableFindV2(table_handle=table, keys=distinct, default_value=default)
    size = tf.raw_ops.LookupTableSizeV2(table_handle=table)
    ops = {"OfTensors": table.op, "Import": imported, "Insert": inserted, "Find": found.op, "Size": size.op}
    for name, op in ops.items():
        renamed = v1.NodeDef(name=op.name, op=f"TFRA>{kind}{name}", input=op.node_def.input, attr=op.node_def.attr)
        v1.add_to_collection(("stand-ins",), renamed)
    return tf.reshape(tf.gather(found, places), [-1, 4]) * tf.cast(size, tf.float32)


@case(ids=IDS)
def cuckoo_table(ids):
    return dynamic_embedding(ids, "CuckooHashTable")


@case(ids=IDS)
def hkv_table(ids):
    return dynamic_embedding(ids, "HkvHashTable")


@case(ids=np.where(IDS < 4, 3, 8), declines=[{"ids": IDS}])
def a_random_initializer_is_for_unknown_ids(ids):
    return dynamic_embedding(ids, "CuckooHashTable", tf.random.normal)


@case(user=floats(None, 2), refused=r"(?s)(ScaNN.*?--output 'tower:0'.*?nearestNeighbor.*?){4}")
def scann_index(user):
    query = tf.tanh(user, name="tower")
    names = [f"{prefix}ScannSearch{batched}" for prefix in ("Scann>", "Addons>") for batched in ("", "Batched")]
    return [stand_in(name, [0, query, 10], query) for name in names]
