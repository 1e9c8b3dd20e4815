"""Models of lists that look like an idiom which the importer knows, and mean something else."""

import tensorflow as tf

from tests.importer.harness import case
from tests.importer.inputs import floats, ragged, rows, weights

IDS = ragged([[1, 2, 1], [3], [0, 0], [2, 3, 3, 1], [1]], "int64")
RATINGS = ragged([[0.5, 2.0, 4.5], [3.0], [1.5, 1.0], [2.5, 0.0, 5.0, -1.0], [4.0]], "float32")
OTHERS = ragged([[1.0], [2.0, 3.0], [], [4.0], [5.0, 6.0]], "float32")


@case(x=IDS, w=RATINGS, declines=[{"w": [[0.5, 2.0, 4.5], [-3.0], [1.5, 1.0], [2.5, 0.0, 5.0, -1.0], [4.0]]}])
def greatest_weight_for_each_id(x, w):
    hot = tf.one_hot(x.to_tensor(-1), 4)
    return [tf.reduce_max(hot * w.to_tensor()[..., None], 1), tf.reduce_max(hot * 3, 1), tf.reduce_max(hot, 1)]


@case(x=IDS, refused="how far the lists are padded")
def integer_mean_over_padding(x):
    return tf.reduce_mean(x.to_tensor(), 1)


@case(x=IDS)
def integer_mean_of_segments(x):
    return tf.math.segment_mean(x.values, x.value_rowids()) * 3


@case(x=IDS, q=floats(5, 2).values, refused="the padding counts")
def padding_joined_with_a_vector_of_the_row(x, q):
    items = tf.gather(weights(4, 2), x).to_tensor()
    return tf.reduce_sum(tf.concat([items, tf.broadcast_to(q[:, None], tf.shape(items))], -1), 1)


def _with_ages(lists):
    padded = lists.to_tensor()
    positions = tf.cast(tf.range(tf.shape(padded)[1]), tf.float32)
    return padded, tf.cast(lists.row_lengths()[:, None], tf.float32) - positions


@case(w=RATINGS, refused="the padding counts")
def padding_times_a_root_that_fails_past_the_end(w):
    padded, ages = _with_ages(w)
    return tf.reduce_sum(padded * tf.sqrt(ages), 1)


@case(w=RATINGS, refused="the padding counts")
def padding_over_an_age_that_reaches_zero(w):
    padded, ages = _with_ages(w)
    return tf.reduce_sum(padded / (ages + 2), 1)


@case(w=RATINGS)
def ages_that_are_kept_from_their_poles(w):
    padded, ages = _with_ages(w)
    terms = [tf.math.divide_no_nan(padded, ages + 1), tf.math.xlogy(padded, ages), padded / tf.maximum(ages, 1.0)]
    return [tf.reduce_sum(term, 1) for term in terms]


@case(w=RATINGS)
def ragged_extremes_of_infinities_are_finite(w):
    logarithms = tf.math.log(tf.nn.relu(w - 3))
    return [tf.reduce_max(logarithms, 1), tf.reduce_min(-logarithms, 1)]


@case(w=RATINGS, v=ragged([[1.0, 2.0, 3.0], [2.0, 3.0], [], [4.0], [5.0]], "float32"))
def lengths_that_only_one_branch_takes_for_granted(w, v):
    def score(row):
        ours, theirs = map(tf.size, row)
        paired = tf.cond(
            tf.equal(ours, theirs), lambda: tf.reduce_sum(row[0] * row[1]), lambda: tf.cast(theirs, tf.float32)
        )
        return paired + tf.cond(
            tf.equal(ours % 2, 0), lambda: tf.reduce_sum(tf.reshape(row[0], [-1, 2])[:, 0]), lambda: 9.0
        )

    return tf.map_fn(score, (w, v), fn_output_signature=tf.float32)


@case(x=IDS)
def causal_mask_from_a_band(x):
    items = tf.gather(weights(4, 2), x).to_tensor()
    logits = tf.matmul(items, items, transpose_b=True)
    attention = tf.nn.softmax(logits - 1e9 * (1 - tf.linalg.band_part(tf.ones_like(logits), -1, 0)))
    return tf.gather(tf.matmul(attention, items), x.row_lengths() - 1, batch_dims=1)


@case(w=OTHERS, mean=[1.0, 2.5, float("nan"), 4.0, 5.5])
def a_guard_for_empty_lists_hides_what_is_missing_there(w, mean):
    is_empty, total = tf.equal(w.row_lengths(), 0), tf.reduce_sum(w, 1)
    return [tf.where(is_empty, 0.0, total * factor) for factor in (mean, tf.exp(-tf.reduce_max(w, 1)))]


@case(x=ragged([[1, 2, 2], [3], [], [2, 3, 3, 0], [0]], "int64"), item=[2, 0, 0, 0, 0])
def position_of_the_first_match(x, item):
    is_match = tf.equal(x.to_tensor(), item[:, None]) & tf.sequence_mask(x.row_lengths())
    return [tf.argmax(is_match, 1), tf.argmin(1 - tf.cast(is_match, tf.float32), 1)]


def _width(lists):
    return tf.shape(lists.to_tensor())[1]


@case(x=RATINGS, y=OTHERS, refused="how far the lists are padded")
def difference_of_two_widths(x, y):
    return tf.reduce_sum(x, 1) + tf.cast(_width(x) - _width(y), tf.float32)


@case(x=RATINGS, y=OTHERS, refused="how far the lists are padded")
def comparison_of_two_widths(x, y):
    return tf.where(tf.equal(_width(x), _width(y)), tf.reduce_sum(x, 1), 0.0)


@case(x=RATINGS, y=RATINGS, declines=[{"y": OTHERS.values}])
def cut_to_the_width_of_another_list(x, y):
    return tf.reduce_sum(x.to_tensor()[:, : _width(y)], 1)


@case(x=RATINGS, y=RATINGS, declines=[{"y": RATINGS.values[::-1]}])
def items_of_two_lists_side_by_side(x, y):
    return tf.reduce_sum(tf.concat([x.to_tensor()[..., None], y.to_tensor()[..., None]], -1), 1)


@case(x=RATINGS, y=OTHERS)
def lists_of_constants_are_as_long_as_their_source(x, y):
    masks = [tf.sequence_mask(each.row_lengths(), dtype=tf.float32) for each in (x, y)]
    sums = [tf.reduce_sum(tf.concat(masks, 1), 1), tf.reduce_sum(masks[0][:, :2], 1)]
    return [*sums, tf.ones_like(y).to_tensor(0.5, shape=[None, 3])]


@case(x=[1, 2, 1, 0, 2], y=[0, 0, 1, 2, 2], refused="distinct values")
def index_of_one_unique_into_another(x, y):
    return tf.gather(tf.gather([0.5, 1.5, 2.5], tf.unique(x)[0]), tf.unique(y)[1])


@case(x=[1, 2, 1, 0, 2], y=[0, 0, 1, 2, 2])
def two_uniques(x, y):
    return [tf.gather(tf.gather([0.5, 1.5, 2.5], distinct), index) for distinct, index in map(tf.unique, (x, y))]


@case(x=floats(None, 4, 3), lengths=rows([2, 0, 4, 1, 3]))
def dense_vectors_made_ragged_and_cut(x, lengths):
    return tf.reduce_sum(tf.RaggedTensor.from_tensor(x, lengths)[:, -2:], 1)


@case(
    x=floats(None, 4, 3),
    y=floats(None, 3),
    lengths=rows([2, 0, 4, 1, 3], "int32"),
)
def dense_vectors_made_ragged_and_joined(x, y, lengths):
    return tf.concat([tf.RaggedTensor.from_tensor(x, lengths), y[:, None]], 1).row_lengths()


@case(x=ragged([["", "", "a", "", "b"], ["a", ""], [], [""], ["", "c"]], "string"))
def joining_words_of_which_the_first_are_empty(x):
    return tf.strings.reduce_join(x, 1, separator="-")


@case(x=IDS)
def small_integers_wrap_in_lists(x):
    small = tf.cast(x * 40 + 3, tf.int8)
    segments = tf.math.unsorted_segment_sum(tf.transpose(small.to_tensor(shape=[None, 3])), [0, 0, 1], 2)
    return [tf.reduce_sum(small, 1), tf.reduce_prod(small, 1), tf.transpose(segments)]


def _overflowing(name, function):
    function.__name__ = f"{name}_raises_where_it_would_wrap"
    return case(x=IDS, declines=[{"x": [[2**30] * 3, *IDS.values[1:]]}])(function)


ragged_sum = _overflowing("ragged_sum", lambda x: tf.reduce_sum(tf.cast(x, tf.int32), 1))
ragged_product = _overflowing("ragged_product", lambda x: tf.reduce_prod(x, 1))
sparse_sum = _overflowing("sparse_sum", lambda x: tf.sparse.reduce_sum(tf.cast(x, tf.int32).to_sparse(), 1))
weighted_count = _overflowing(
    "weighted_count", lambda x: tf.math.bincount(x % 2, tf.cast(x, tf.int32), minlength=2, maxlength=2, axis=-1)
)
segment_sum = _overflowing(
    "segment_sum",
    lambda x: tf.math.segment_sum(tf.transpose(tf.cast(x, tf.int32).to_tensor(shape=[None, 3])), [0, 0, 0]),
)


@case(x=RATINGS, refused="the padding counts")
def entropy_whose_padding_is_nan(x):
    shares = tf.nn.softmax(x.to_tensor(-1e9))
    return tf.reduce_sum(shares * tf.math.log(shares), 1)


@case(x=RATINGS, y=[1.0, 2.0, 3.0, 4.0, 5.0], refused="the padding counts")
def padding_of_zero_over_zero(x, y):
    return tf.reduce_sum(x.to_tensor() / (x.to_tensor() * y[:, None]), 1)


@case(x=RATINGS, refused="the padding counts")
def product_whose_padding_is_nan(x):
    return tf.einsum("bl,bl->b", x.to_tensor(), 1 / x.to_tensor())


@case(x=RATINGS)
def extremes_of_lists_with_nan(x):
    logs = tf.math.log(x - 0.75)
    return [tf.reduce_max(logs, 1), tf.reduce_min(logs, 1), tf.reduce_max(logs.to_tensor(-float("inf")), 1)]


@case(x=rows([[1, 2], [0, 0], [2, 1], [3, 3], [1, 0]]), y=floats(None, 2))
def counts_in_no_bins(x, y):
    return tf.concat([tf.raw_ops.DenseBincount(input=x, size=tf.zeros([], x.dtype), weights=tf.zeros([0])), y], 1)


def _with_first(weight):
    return {"w": [[weight, 2.0, 4.5], *RATINGS.values[1:]]}


@case(x=IDS, w=RATINGS, declines=[_with_first(float("nan")), _with_first(float("inf"))])
def weight_by_id_that_is_not_finite(x, w):
    return tf.math.bincount(x, w, minlength=4, maxlength=4, axis=-1) @ weights(4, 2)


@case(x=rows([[1, 2], [0, 0]]), w=rows([[0.5, 2.0], [1.0, 3.0]]), declines=[{"w": [[0.5, float("nan")], [1.0, 3.0]]}])
def scattered_weight_that_is_not_finite(x, w):
    return tf.map_fn(lambda row: tf.scatter_nd(row[0][:, None], row[1], [3]), (x, w), fn_output_signature=tf.float32)


def _favouring_late_items(x, slope):
    padded = x.to_tensor(-1e4)
    return padded + slope * tf.cast(tf.range(tf.shape(padded)[1]), tf.float32)


@case(x=RATINGS, refused="the padding counts")
def maximum_whose_positions_overcome_the_fill(x):
    return tf.reduce_max(_favouring_late_items(x, 1000.0), 1)


@case(x=RATINGS, refused="the padding counts")
def top_item_whose_positions_overcome_the_fill(x):
    return tf.math.top_k(_favouring_late_items(x, 1000.0), 1)[0]


@case(x=RATINGS, slope=[0.5, 1.0, -50.0, 0.0, 2.0], declines=[{"slope": [0.5, 4000.0, 1.0, 0.0, 2.0]}])
def positions_that_overcome_the_fill_in_some_rows(x, slope):
    return [tf.reduce_max(_favouring_late_items(x, each), 1) for each in (slope[:, None], 0.5)]


@case(x=RATINGS)
def tiled_list(x):
    tiled = tf.tile(x, [1, 3])
    return [tf.reduce_sum(tf.tanh(tiled), 1), tiled.to_tensor(shape=[None, 5])]


@case(x=ragged([[1, 0, 2, 0], [3], [0, 0], [], [0, 1]], "int64"))
def ragged_again_by_its_padding(x):
    trimmed = tf.RaggedTensor.from_tensor(x.to_tensor(), padding=0)
    return [trimmed.row_lengths(), tf.reduce_sum(tf.gather(weights(4), trimmed), 1)]


@case(x=RATINGS)
def ranks_by_sorting_twice(x):
    ranks = tf.argsort(tf.argsort(x.to_tensor(-1e9), direction="DESCENDING"))
    return tf.reduce_sum(x.to_tensor() / tf.cast(ranks + 1, tf.float32), 1)


@case(x=RATINGS, most=[2, 5, -1, 3, 0], declines=[{"most": [2, 3 - 2**32, -1, 3, 0]}])
def mask_of_a_length_that_is_cut(x, most):
    padded = x.to_tensor()
    mask = tf.sequence_mask(tf.minimum(most, x.row_lengths()), tf.shape(padded)[1], tf.float32)
    return [tf.reduce_sum(mask, 1), tf.reduce_sum(tf.sigmoid(padded) * mask, 1)]
