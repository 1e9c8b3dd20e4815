import tensorflow as tf

from tests.importer.harness import case
from tests.importer.inputs import floats, weights

WORDS = ["Blå bær", "  two  words ", "", "a,b,,c", "42"]
PAIRS = [["a", "b"], ["", "x y"], ["Ünï", "7"], ["a", "a"], ["long word", ""]]


def hashed(text, buckets=7):
    """A number that Vespa computes from the text, so that the field goes through it."""
    return tf.gather(weights(buckets), tf.strings.to_hash_bucket_fast(text, buckets))


@case(x=WORDS, pairs=PAIRS)
def each_string(x, pairs):
    return {
        "lower": tf.strings.lower(x, "utf-8"),
        "upper": tf.strings.upper(pairs),
        "strip": tf.strings.strip(x),
        "length": tf.strings.length(pairs, unit="UTF8_CHAR"),
        "join": tf.strings.join([x[:, None] + "!", pairs[:, :1]], "-"),
        "replace": tf.strings.regex_replace(x, r"(\w)(\w)", r"\2\1"),
        "replace_once": tf.raw_ops.RegexReplace(input=x, pattern="[a-c]", rewrite="_", replace_global=False),
        "match": tf.strings.regex_full_match(x, r"\d+"),
        "match_input": tf.raw_ops.RegexFullMatch(input=pairs, pattern="a|b"),
        "substring": tf.strings.substr(x, 0, 2),
        "reduce_join": tf.strings.reduce_join(pairs, axis=1, separator="+"),
        "reversed": tf.reverse(pairs, [1]),
        "chosen": tf.where(tf.equal(pairs, ""), "none", pairs),
    }


@case(x=PAIRS, digits=["1", "-2.5", "1e3", "0", "7"])
def hashes(x, digits):
    return {
        "fast": hashed(x),
        "strong": tf.strings.to_hash_bucket_strong(x, 11, [3, 5]),
        "legacy": tf.strings.to_hash_bucket(x, 1000),
        "huge": tf.strings.to_hash_bucket_fast(x, 2**62),
        "number": tf.strings.to_number(digits) * 2,
        "constant": tf.cast(tf.strings.to_hash_bucket_fast(["k", "l"], 9), tf.float32) + hashed(x),
    }


@case(ids=[2**62 + 1, 2**62, -7, 0, 2**53 + 1], x=floats(None, 3))
def numbers_as_text(ids, x):
    return {
        "id": hashed(tf.strings.as_string(ids), 101),
        "class": tf.strings.as_string(tf.argmax(x, axis=1)),
        "computed": hashed(tf.strings.as_string(tf.cast(x[:, 0] > 0, tf.int32) + 3)),
        "remainder": tf.gather(weights(10), ids % 10),
        "is_one_id": tf.cast(tf.equal(ids, 2**62), tf.float32),
        "echo": ids,
    }


@case(x=WORDS)
def tokens(x):
    words, fields = tf.strings.split(x), tf.compat.v1.string_split(x, ",", skip_empty=False)
    grams = tf.strings.ngrams(words, [1, 2], pad_values=("<", ">"))
    letters = tf.strings.unicode_decode(x, "UTF-8")
    return {
        "words": words.to_tensor("-", shape=[None, 3]),
        "bag": tf.reduce_sum(tf.ragged.map_flat_values(hashed, grams), axis=1),
        "fields": tf.sparse.reduce_sum(fields.with_values(hashed(fields.values)), axis=1),
        "count": words.row_lengths(),
        "rejoined": tf.strings.reduce_join(words, axis=1, separator="_"),
        "letters": tf.reduce_sum(letters, axis=1),
        "recoded": tf.strings.unicode_encode(letters, "UTF-8"),
        "characters": tf.strings.unicode_split(x, "UTF-8").to_tensor(shape=[None, 4]),
    }


@case(x=[[0.1, -1.0], [0.5, 2.0], [float("nan"), 0.30000001], [0.3, 9.0], [0.29999998, 0.5]], n=[1, 2, 3, 16777217, -4])
def buckets(x, n):
    edges = [0.1, 0.3, 0.5, 2.0]
    return {
        "floats": tf.raw_ops.Bucketize(input=x, boundaries=edges),
        "computed": tf.raw_ops.Bucketize(input=x[:, 1] * 0.2, boundaries=edges),
        "integers": tf.raw_ops.Bucketize(input=n, boundaries=[2.0, 2.5, 16777216.0]),
        "hashed": hashed(tf.strings.as_string(tf.raw_ops.Bucketize(input=x, boundaries=edges))),
    }


@case(
    q=["a", "", "b", "c\t", "007"],
    d=["a", "", "", "c\t", "7"],
    history=[["a", ""], ["", ""], ["x", "b"], ["c\t", "c"], ["7", "007"]],
    user=[2**60, 2**60 + 1, 5, -1, 0],
    owners=[[2**60, 1], [2**60, 2**60 + 1], [5, 5], [1, -1], [2, 3]],
    convert={"query": ["q", "history", "user"]},
)
def query_equals_document(q, d, history, user, owners):
    return {
        "same": tf.equal(q, d),
        "seen": tf.not_equal(history, d[:, None]),
        "owns": tf.equal(owners, user[:, None]),
        "first": tf.equal(owners[:, 0], user),
    }


@case(q=WORDS, d=WORDS, convert={"query": ["q"]}, refused="both the query and the document")
def joined_across_sides(q, d):
    return hashed(q + d)


@case(x=PAIRS)
def nested_split(x):
    return tf.reduce_sum(tf.strings.length(tf.strings.split(x)), axis=[1, 2])
