"""Tables whose keys and labels are easy to mangle."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from .building import batch_of, floats, picks, save_function, variable
from .recipes import ROWS, recipe

AWKWARD = ['say "hi"', "it's", "back\\slash", "two words", " padded ", "tab\there", "line\nbreak", "\x01", "007", "7"]
AWKWARD += ["", "{a:b},", "Åse 日本"]
INVALID_UTF8 = b"\xff\xfe"


def hash_table(keys, values, default):
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def row_numbers(keys):
    return tf.range(1, len(keys) + 1, dtype=tf.int64)


@recipe("features", query=["wanted"])
def awkward_vocabulary(random):
    """Keys with quotes, backslashes, spaces, control characters and invalid UTF-8, "007" and the empty string."""
    keys = [INVALID_UTF8, *(key.encode() for key in AWKWARD)]
    table, embeddings = hash_table(keys, row_numbers(keys), 0), variable(random, "embeddings", len(keys) + 1, 4)

    def serve(wanted, tag):
        vectors = [tf.gather(embeddings, table.lookup(word)) for word in (wanted, tag)]
        return {"id": table.lookup(tag), "score": tf.reduce_sum(vectors[0] * vectors[1], axis=1)}

    save_function(serve, [table, embeddings], wanted=batch_of(dtype=tf.string), tag=batch_of(dtype=tf.string))
    seen = [*AWKWARD, "07", "padded", "\ufffd\ufffd"]
    return {"wanted": picks(random, seen), "tag": picks(random, seen)}


@recipe("features", query=["user"])
def large_ids(random):
    """Ids above 2^53, with neighbours that a double cannot tell apart."""
    keys = [2**53, 2**53 + 1, 2**62 + 1, 2**62 + 2, 2**63 - 1, -(2**63), -(2**53) - 1, 16_777_217, 5]
    table = hash_table(np.array(keys), row_numbers(keys), 0)
    embeddings = variable(random, "embeddings", len(keys) + 1, 4)

    def serve(user, item):
        user_vector = tf.gather(embeddings, tf.strings.to_hash_bucket_fast(tf.as_string(user), 10))
        item_vector = tf.gather(embeddings, table.lookup(item))
        return {"row": table.lookup(item), "score": tf.reduce_sum(user_vector * item_vector, axis=1)}

    save_function(serve, [table, embeddings], user=batch_of(dtype=tf.int64), item=batch_of(dtype=tf.int64))
    seen = [*keys, 2**53 + 2, 2**62, 2**63 - 2, 16_777_216]
    return {"user": picks(random, seen), "item": picks(random, seen)}


@recipe("features")
def top_labels(random):
    """The three likeliest classes, turned into labels by a table and by Gather."""
    labels = ["news", "sport", "arts & culture", "", "007", "música"]
    table, kernel = hash_table(tf.range(6, dtype=tf.int64), labels, "?"), variable(random, "kernel", 5, 6)

    def serve(x):
        best = tf.math.top_k(tf.nn.softmax(x @ kernel), 3)
        label = tf.gather(labels, tf.argmax(x @ kernel, axis=1))
        return {"scores": best.values, "labels": table.lookup(tf.cast(best.indices, tf.int64)), "label": label}

    save_function(serve, [table, kernel], x=batch_of(5))
    return {"x": floats(random, 5)}


@recipe("features")
def table_kinds(random):
    """Tables from a text file with and without spare buckets, and the two kinds that a checkpoint stores."""
    Path("cities.tsv").write_bytes("oslo\t0.5\r\nsão paulo\t-1.25\r\nkyoto\t2\r\n".encode())
    line_number = tf.lookup.TextFileIndex.LINE_NUMBER
    rows = tf.lookup.StaticVocabularyTable(
        tf.lookup.TextFileInitializer("cities.tsv", tf.string, 0, tf.int64, line_number), num_oov_buckets=3
    )
    priors = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer("cities.tsv", tf.string, 0, tf.float32, 1), 0.1)
    boosts = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 1.0)
    boosts.insert(["oslo", "lima"], [1.5, 0.25])
    penalties = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, 0.0, -1, -2, initial_num_buckets=8)
    penalties.insert(np.array([0, 3, 9]), [0.75, 2.0, 4.0])
    penalties.remove(np.array([9]))

    def serve(city, shop):
        return {"row": rows.lookup(city), "score": priors.lookup(city) * boosts.lookup(city) - penalties.lookup(shop)}

    specs = {"city": batch_of(dtype=tf.string), "shop": batch_of(dtype=tf.int64)}
    save_function(serve, [rows, priors, boosts, penalties], **specs)
    return {"city": picks(random, ["oslo", "são paulo", "kyoto", "lima", ""]), "shop": picks(random, [0, 3, 9, 4])}


@recipe("features", query=["word"])
def binary_files(random):
    """Tables large enough for a package's binary files: mapped and dense constants, and an array of the encoder."""
    keys = [f"word{number}" for number in range(300)]
    plain = hash_table(keys, row_numbers(keys), 0)
    hashed = tf.lookup.StaticVocabularyTable(tf.lookup.KeyValueTensorInitializer(keys, row_numbers(keys) - 1), 3)
    words, tags = variable(random, "words", len(keys) + 1, 4), variable(random, "tags", len(keys) + 3, 4)

    def serve(word, tag):
        return {"score": tf.reduce_sum(tf.gather(words, plain.lookup(word)) * tf.gather(tags, hashed.lookup(tag)), 1)}

    save_function(serve, [plain, hashed, words, tags], word=batch_of(dtype=tf.string), tag=batch_of(dtype=tf.string))
    seen = [*keys[::40], keys[-1], "unseen", "other"]
    return {"word": picks(random, seen), "tag": picks(random, seen)}


@recipe("features", query=["history"])
def pooled_ids(random):
    """Fixed numbers of ids that are only pooled, which --label-fields turns into bags."""
    table = variable(random, "embeddings", 12, 3)

    def serve(history, tags):
        mask = tf.cast(history > 0, tf.float32)[..., None]
        user = tf.reduce_sum(tf.gather(table, history) * mask, 1) / tf.maximum(tf.reduce_sum(mask, 1), 1)
        return {"score": tf.reduce_sum(user * tf.reduce_max(tf.gather(table, tags), 1), 1)}

    save_function(serve, [table], history=batch_of(8, dtype=tf.int64), tags=batch_of(5, dtype=tf.int64))
    return {"history": random.integers(-6, 12, (ROWS, 8)).clip(0), "tags": random.integers(0, 12, (ROWS, 5))}
