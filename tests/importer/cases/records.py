import numpy as np
import tensorflow as tf

from tests.importer.harness import case, v1
from tests.importer.inputs import fixed, weights
from tests.recorded import serialize

ROWS = [
    {"price": [1.5], "size": [1, 2], "tags": ["a", "b"], "scores": [0.5, 1.0, 2.0], "brand": ["x"]},
    {"size": [3, 4]},
    {"price": [-2.0], "size": [0, 0], "tags": ["c"], "brand": [""]},
    {"size": [5, 6], "scores": [4.0], "unused": [1]},
    {"price": [0.0], "size": [7, 8], "tags": ["a", "a", "q"], "brand": ["y"]},
]
EXAMPLES = [serialize(row, None, {}) for row in ROWS]
SEQUENCES = [
    serialize({"context": row, "feature_lists": {"steps": [[1.0, 2.0], [0.5, n]][: n % 3]}}, "SequenceExample", {})
    for n, row in enumerate(ROWS)
]
SPEC = {
    "price": tf.io.FixedLenFeature([], tf.float32, 9.5),
    "size": tf.io.FixedLenFeature([2], tf.int64),
    "brand": tf.io.FixedLenFeature([1], tf.string, "x"),
    "tags": tf.io.VarLenFeature(tf.string),
}
STEPS = {"steps": tf.io.FixedLenSequenceFeature([2], tf.float32, allow_missing=True)}


def tag_score(tags):
    scores = tags.with_values(tf.gather(weights(5), tf.strings.to_hash_bucket_fast(tags.values, 5)))
    return tf.sparse.reduce_sum(scores, axis=-1)


def used(features):
    is_x = tf.cast(tf.equal(features["brand"], "x"), tf.float32)
    return [features["price"] * 2, features["size"] + 1, is_x, tag_score(features["tags"])]


@case(x=EXAMPLES, convert={"query": ["tags"]})
def examples(x):
    extra = {
        "scores": tf.io.FixedLenSequenceFeature([], tf.float32, allow_missing=True, default_value=1.0),
        "again": tf.io.RaggedFeature(tf.float32, "scores"),
    }
    features, ragged = (
        tf.io.parse_example(x, SPEC | {"scores": extra["scores"]}),
        tf.io.parse_example(x, {"again": extra["again"]}),
    )
    return [*used(features), tf.reduce_prod(features["scores"], axis=1), tf.reduce_sum(ragged["again"], axis=1)]


@case(x=EXAMPLES)
def first_generation(x):
    indices, values, shapes, dense = tf.raw_ops.ParseExample(
        serialized=x, names=[], sparse_keys=["tags"], dense_keys=["price"], dense_defaults=[[9.5]],
        sparse_types=[tf.string], dense_shapes=[[1]],
    )  # fmt: skip
    return [dense[0], tag_score(tf.SparseTensor(indices[0], values[0], shapes[0]))]


@case(x=fixed(EXAMPLES[0]))
def one_example(x):
    single = tf.raw_ops.ParseSingleExample(
        serialized=x, dense_defaults=[[0.5]], num_sparse=0, sparse_keys=[], dense_keys=["absent"], sparse_types=[],
        dense_shapes=[[1]],
    )  # fmt: skip
    return [*used(tf.io.parse_single_example(x, SPEC)), single.dense_values[0] + 1]


@case(x=SEQUENCES)
def sequences(x):
    context, lists, lengths = tf.io.parse_sequence_example(x, SPEC, STEPS)
    old = tf.raw_ops.ParseSequenceExample(
        serialized=x, debug_name=[], context_dense_defaults=[], feature_list_dense_missing_assumed_empty=["steps"],
        context_sparse_keys=[], context_dense_keys=[], feature_list_sparse_keys=[], feature_list_dense_keys=["steps"],
        Nfeature_list_dense=1, feature_list_dense_types=[tf.float32], feature_list_dense_shapes=[[2]],
    )  # fmt: skip
    totals = [
        tf.reduce_sum(steps @ weights(2, 3), axis=1) for steps in (lists["steps"], old.feature_list_dense_values[0])
    ]
    return [*used(context), *totals, lengths["steps"]]


def histories(*frames_of_rows):
    rows = [{"context": {}, "feature_lists": {"seen": frames} if frames else {}} for frames in frames_of_rows]
    return [serialize(row, "SequenceExample", {}) for row in rows]


@case(x=histories([[3], [0], [3]], [], [[5]], [[1], [2]]), declines=[{"x": histories([[3, 4], [0]])}])
def sparse_feature_lists(x):
    seen = tf.io.parse_sequence_example(x, sequence_features={"seen": tf.io.VarLenFeature(tf.int64)})[1]["seen"]
    ids = tf.sparse.to_dense(seen)[..., 0]
    return [
        tf.reduce_sum(tf.nn.safe_embedding_lookup_sparse(weights(6, 2), seen), axis=1),
        tf.reduce_sum(tf.gather(weights(6), ids) * tf.cast(ids > 0, tf.float32), axis=1),
    ]


@case(x=fixed(SEQUENCES[2]))
def one_sequence(x):
    old = tf.raw_ops.ParseSingleSequenceExample(
        serialized=x, feature_list_dense_missing_assumed_empty=["steps"], context_sparse_keys=[],
        context_dense_keys=["price"], feature_list_sparse_keys=[], feature_list_dense_keys=["steps"],
        context_dense_defaults=[[9.5]], debug_name="", context_dense_shapes=[[1]],
        feature_list_dense_types=[tf.float32], feature_list_dense_shapes=[[2]],
    )  # fmt: skip
    return [old.context_dense_values[0], tf.reduce_sum(old.feature_list_dense_values[0], axis=0)]


@case(x=EXAMPLES)
def cross_of_buckets_and_lists(x):
    columns = v1.feature_column
    size = columns.bucketized_column(columns.numeric_column("size", [2], dtype=tf.int64), [2, 5])
    wide = [columns.crossed_column([size, "tags", "brand"], 11)]
    with v1.variable_scope("model", initializer=v1.random_normal_initializer(seed=1)):
        features = tf.io.parse_example(x, columns.make_parse_example_spec(wide))
        return columns.linear_model(features, wide)


@case(x=EXAMPLES, convert={"query": ["tags", "brand"]})
def feature_columns(x):
    columns = v1.feature_column
    tags = columns.categorical_column_with_vocabulary_list("tags", ["a", "c"], default_value=0)
    size = columns.bucketized_column(columns.numeric_column("size", [2], dtype=tf.int64), [2, 5])
    weighted = columns.weighted_categorical_column(columns.categorical_column_with_hash_bucket("tags", 4), "weights")
    deep = [columns.indicator_column(tags), size, *columns.shared_embedding_columns([tags], 2)]
    wide = [tags, size, columns.crossed_column([size, tags, "brand"], 11)]
    features = tf.io.parse_example(x, columns.make_parse_example_spec(deep + wide))
    features["weights"] = features["tags"].with_values(tf.cast(tf.strings.length(features["tags"].values), tf.float32))
    with v1.variable_scope("model", initializer=v1.random_normal_initializer(seed=1)):
        hidden = columns.input_layer(features, [*deep, columns.indicator_column(weighted)])
        return [hidden, hidden @ weights(hidden.shape[1], 2), columns.linear_model(features, wide)]


@case(x=['a,1.5,3,"x"', ",,4,y", '"b,""c",NA,-5,', "a,2e1,0,z", "d,-1,7,z"])
def comma_separated(x):
    word, price, count, _ = tf.io.decode_csv(x, [["none"], [0.5], tf.constant([], tf.int32), [""]], na_value="NA")
    (second,) = tf.io.decode_csv(x, [["-"]], use_quote_delim=False, select_cols=[1])
    return [tf.strings.length(word), price, count, second]


PRICES = [serialize(row, None, {}) for row in ({"price": [5.0]}, {}, {"price": [0.0]}, {"price": [7.5]}, {})]


def _price(x, feature):
    return tf.io.parse_example(x, {"price": feature})["price"]


@case(x=PRICES, raises=[{"x": [serialize({"price": [1.0, 2.0]}, None, {})]}])
def one_key_parsed_in_several_ways(x):
    number, vector = tf.io.FixedLenFeature([], tf.float32, -1.0), tf.io.FixedLenFeature([1], tf.float32, [np.nan])
    return [_price(x, number), _price(x, vector), tf.sparse.reduce_sum(_price(x, tf.io.VarLenFeature(tf.float32)), 1)]
