import tensorflow as tf

from tests.importer.harness import case
from tests.importer.inputs import floats, integers, ragged, rows, sparse, weights

IDS = [[1, 4, 4], [], [0], [5, 2, 3, 1], [2, 2]]
OTHER_IDS = [[3], [2, 0], [], [1, 1], []]
WEIGHTS = [[0.5, 2.0, 0.0], [], [1.5], [1.0, -1.0, 0.25, 3.0], [2.0, 0.5]]
NEVER_MASKED = [[1, 0, 4], [3], [2], [5, 2, 3, 1], [0, 2]]
TABLE = weights(6, 3)


def bag(ids):
    return tf.reduce_sum(tf.gather(TABLE, ids), axis=1)


@case(
    ids=ragged(IDS, "int64"),
    w=ragged(WEIGHTS, "float32"),
    q=floats(None, 3),
    declines=[{"w": [[0.5, 2.0], [1.0], *WEIGHTS[2:]]}],
)
def ragged_broadcasting(ids, w, q):
    items = tf.gather(TABLE, ids)
    return [
        tf.reduce_sum(items * tf.expand_dims(w, -1), axis=1),
        tf.reduce_sum(items * q[:, None, :], axis=1),
        tf.reduce_sum(tf.nn.softmax(w) * w, axis=1),
        tf.reduce_sum(tf.where(w > 0.6, w, tf.ones_like(w)), axis=1),
    ]


@case(first=ragged(IDS, "int64"), second=ragged(OTHER_IDS, "int64"))
def ragged_joins(first, second):
    joined = tf.concat([first, second, first], axis=1)
    nested = tf.RaggedTensor.from_uniform_row_length(first, 1, validate=False)
    return [bag(joined), joined.to_tensor(shape=[None, 5]), bag(nested.merge_dims(1, 2))]


@case(first=sparse(IDS, "int64"), second=sparse(OTHER_IDS, "int64"), w=sparse(WEIGHTS, "float32"), x=floats(None, 1))
def sparse_arrangements(first, second, w, x):
    head = tf.sparse.slice(first, [0, 0], [first.dense_shape[0], 2])
    changed = [tf.sparse.concat(1, [first, second]), head, tf.sparse.expand_dims(first, 1)]
    scaled = [w * x, w / 4.0, w.with_values(tf.raw_ops.SparseDenseCwiseAdd(**_parts(w), dense=x))]
    return [
        *(tf.nn.safe_embedding_lookup_sparse(TABLE, ids) for ids in changed),
        *(tf.sparse.reduce_sum(each, axis=1) for each in scaled),
    ]


def _parts(x):
    return {"sp_indices": x.indices, "sp_values": x.values, "sp_shape": x.dense_shape}


@case(
    ids=rows([[1, 0], [0, 0], [5, 2], [0, 3], [4, 4]], "int64"),
    w=rows([[0.5, 0], [0, 0], [1, 2], [0, 3], [1, -1]], "float32"),
    declines=[{"w": [[0, 0.5], [0, 0], [1, 2], [0, 3], [1, -1]]}],
)
def weights_made_sparse_apart(ids, w):
    return tf.nn.safe_embedding_lookup_sparse(TABLE, tf.sparse.from_dense(ids), tf.sparse.from_dense(w))


@case(dense=integers(None, 4, high=8), listed=ragged(IDS, "int64"), spread=sparse(IDS, "int64"))
def sparse_counts(dense, listed, spread):
    counts = [tf.sparse.bincount(ids, axis=-1, minlength=6, maxlength=6) for ids in (dense, listed, spread)]
    present = tf.sparse.bincount(dense, axis=-1, minlength=6, maxlength=6, binary_output=True)
    counts = [tf.cast(each, tf.float32) for each in (*counts, present)]
    filled = tf.sparse.fill_empty_rows(counts[1], 0.5)[0]
    ids = filled.with_values(filled.indices[:, 1])
    return [
        *(tf.sparse.sparse_dense_matmul(each, TABLE) for each in counts),
        tf.sparse.to_dense(counts[0]),
        tf.nn.embedding_lookup_sparse(TABLE, ids, filled, combiner="sum"),
    ]


@case(ids=integers(None, 3, high=6), declines=[{"ids": [[0, 1, 6]] * 5}])
def counts_of_least_width(ids):
    return tf.math.bincount(ids, minlength=6, axis=-1)


def _attention(ids, q):
    padded = ids.to_tensor()
    items, mask = tf.gather(TABLE, padded), tf.cast(padded > 0, tf.float32)
    return items, mask, tf.reduce_sum(items * q[:, None], axis=-1)


@case(ids=ragged(NEVER_MASKED, "int64"), q=floats(None, 3), declines=[{"ids": IDS}, {"ids": [[1], [], [2], [3], [4]]}])
def masked_attention(ids, q):
    items, mask, scores = _attention(ids, q)
    return [
        tf.reduce_sum(tf.nn.softmax(tf.where(mask > 0, scores, -1e9))[..., None] * items, axis=1),
        tf.matmul(tf.nn.softmax(scores + (1 - mask) * -1e9)[:, None], items),
        tf.einsum("bl,bld->bd", tf.exp(scores) * mask, items),
        tf.reduce_sum(tf.tile(q[:, None], [1, tf.shape(mask)[1], 1]) * mask[..., None], axis=1),
    ]


@case(ids=ragged(NEVER_MASKED, "int64"), q=floats(None, 3), declines=[{"ids": IDS}])
def masked_maximum(ids, q):
    _, mask, scores = _attention(ids, q)
    return tf.reduce_max(tf.where(mask > 0, scores, -1e9), axis=1)


@case(ids=ragged(NEVER_MASKED, "int64"), q=floats(None, 3), refused="the padding counts")
def unmasked_attention(ids, q):
    _, mask, scores = _attention(ids, q)
    return tf.reduce_sum(tf.nn.softmax(scores) * mask, axis=1)


@case(ids=ragged(NEVER_MASKED, "int64"))
def padded_then_cut(ids):
    padded = ids.to_tensor()
    missing = tf.maximum(0, 3 - tf.shape(padded)[1])
    return [
        tf.pad(padded, [[0, 0], [0, 3]])[:, :3],
        tf.pad(padded, [[0, 0], [0, missing]])[:, :3],
        padded[:, 0],
        tf.gather(TABLE, padded)[:, 0],
    ]


@case(x=rows(["1,2", "3,4.5", "0,0", "-1,7", "8,9"]), declines=[{"x": ["1,2,3", "4", "0,0", "1,1", "2,2"]}])
def equally_long_pieces(x):
    return tf.reshape(tf.strings.to_number(tf.strings.split(x, ",").values), [-1, 2])


@case(ids=sparse(IDS, "int64"))
def sequence_column(ids):
    steps = tf.sparse.reshape(ids, [ids.dense_shape[0], ids.dense_shape[1], 1])
    ordinals = ids.indices[:, 1] + tf.ones_like(ids.indices[:, 1])
    lengths = tf.math.ceil(tf.math.segment_max(ordinals, ids.indices[:, 0]) / 1)
    return [tf.reduce_sum(tf.nn.safe_embedding_lookup_sparse(TABLE, steps), axis=1), lengths]


def _recurrence(ids, is_masked=True, is_reversed=False, counts_time=False):
    padded = tf.transpose(ids.to_tensor())
    inputs, length = [tf.gather(TABLE, padded), padded[..., None] > 0], tf.shape(padded)[0]
    inputs = [tf.reverse(each, [0]) if is_reversed else each for each in inputs]
    items, masks = (tf.TensorArray(each.dtype, length).unstack(each) for each in inputs)

    def step(time, state, outputs):
        new = tf.tanh(state @ TABLE[:3] + items.read(time) + (tf.cast(time, tf.float32) if counts_time else 0.1))
        new = tf.where(masks.read(time), new, state) if is_masked else new
        return time + 1, new, outputs.write(time, new)

    start = [0, tf.zeros_like(inputs[0][0]), tf.TensorArray(tf.float32, length)]
    _, state, outputs = tf.while_loop(lambda time, *_: time < length, step, start)
    return [state, outputs.stack()[-1]]


@case(ids=ragged(IDS, "int64"), convert={"max_list_length": 5}, declines=[{"ids": [[1] * 6, *IDS[1:]]}])
def masked_recurrence(ids):
    return [*_recurrence(ids), *_recurrence(ids, is_reversed=True)]


@case(ids=ragged(IDS, "int64"), refused="steps through the padding")
def unmasked_recurrence(ids):
    return _recurrence(ids, is_masked=False)


@case(ids=ragged(IDS, "int64"), refused="steps through the padding")
def recurrence_that_counts(ids):
    return _recurrence(ids, is_reversed=True, counts_time=True)


@case(x=floats(None, 2, 4))
def heads_along_the_batch(x):
    heads = tf.concat(tf.split(x, 2, axis=2), axis=0)
    attended = tf.nn.softmax(tf.matmul(heads, heads, transpose_b=True)) @ heads
    return tf.concat(tf.split(attended, 2, axis=0), axis=2)


@case(x=floats(None, 3))
def scatter_within_rows(x):
    own = tf.range(tf.shape(x)[0])[:, None] * tf.ones_like(x, tf.int32)
    places = tf.zeros_like(own) + tf.constant([2, 0, 2])
    return tf.scatter_nd(tf.stack([own, places], axis=2), x, [tf.shape(x)[0], 4])


@case(
    labels=rows([["a", "b", "c"], ["d", "", "f"], ["g", "h", "i"], ["j", "k", "l"], ["m", "n", "o"]]), x=floats(None, 3)
)
def labels_in_order_of_score(labels, x):
    return tf.gather(labels, tf.math.top_k(x, 2).indices, batch_dims=1)


@case(ids=ragged(IDS, "int64"))
def layer_on_each_item(ids):
    """The lists' cells outnumber the layer's, which takes Vespa's Java code down another path."""
    items = tf.gather(TABLE, ids)
    return tf.reduce_sum(items.with_flat_values(tf.tanh(items.flat_values @ weights(3, 2))), axis=1)


@case(ids=ragged(IDS, "int64"), w=ragged(WEIGHTS, "float32"), one=integers(None, 1, high=6))
def ragged_bags(ids, w, one):
    hot = tf.sparse.bincount(one, axis=-1, minlength=6, maxlength=6)
    return [
        tf.nn.safe_embedding_lookup_sparse(TABLE, ids),
        tf.nn.safe_embedding_lookup_sparse(TABLE, ids, w, combiner="sum", default_id=1),
        tf.reduce_sum(tf.gather(TABLE, ids)[:, -2:], axis=1),
        tf.sparse.sparse_dense_matmul(tf.cast(hot, tf.float32), TABLE),
    ]


@case(ids=ragged(IDS, "int64"), convert={"max_list_length": 5})
def recurrence_masked_by_lengths(ids):
    inputs, lengths = tf.gather(TABLE, tf.transpose(ids.to_tensor())), tf.cast(ids.row_lengths(), tf.int32)
    last_of_padding = tf.reduce_max(lengths) - 1 - lengths

    def final_state(inputs, is_item):
        items = tf.TensorArray(tf.float32, tf.shape(inputs)[0]).unstack(inputs)

        def step(time, state):
            return time + 1, tf.where(is_item(time)[:, None], tf.tanh(state * 0.5 + items.read(time)), state)

        return tf.while_loop(lambda time, _: time < tf.shape(inputs)[0], step, [0, tf.zeros_like(inputs[0])])[1]

    return [
        final_state(inputs, lambda time: tf.greater(lengths, time)),
        final_state(tf.reverse(inputs, [0]), lambda time: tf.less(last_of_padding, time)),
    ]


@case(dense=integers(None, 3, high=8), listed=ragged(IDS, "int64"), x=floats(None, 2))
def multi_hot_into_a_layer(dense, listed, x):
    options = {"minlength": 6, "maxlength": 6, "axis": -1, "dtype": tf.float32, "binary_output": True}
    known = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1, 2], [3, 4], tf.int64, tf.int64), 0)
    hot = [tf.math.bincount(ids, **options) for ids in (dense, listed, listed.with_values(known.lookup(listed.values)))]
    return [*(each @ TABLE for each in hot), tf.concat([*hot, x], axis=1) @ weights(20, 1)]


@case(first=sparse(IDS, "int64"), second=sparse(OTHER_IDS, "int64"), refused="how far the lists are padded")
def position_in_joined_lists(first, second):
    return tf.sparse.to_dense(tf.sparse.concat(1, [first, second]))[:, 1]


@case(first=ragged(IDS, "int64"), second=ragged(OTHER_IDS, "int64"), refused="how far the lists are padded")
def start_of_joined_lists(first, second):
    return tf.reduce_sum(tf.concat([first.to_tensor(), second.to_tensor()], axis=1)[:, :2], axis=1)


@case(ids=sparse(IDS, "int64"), convert={"max_list_length": 5})
def recurrence_over_a_sequence_column(ids):
    lengths = tf.math.segment_max(ids.indices[:, 1] + 1, ids.indices[:, 0])
    mask = tf.transpose(tf.sequence_mask(tf.cast(tf.math.ceil(lengths / 1), tf.int64)))
    steps = tf.transpose(tf.gather(TABLE, tf.sparse.to_dense(ids)), [1, 0, 2])

    def step(turn, state):
        return turn + 1, tf.where(mask[turn][:, None], tf.tanh(state + steps[turn]), state)

    start = tf.zeros([tf.shape(steps)[1], TABLE.shape[1]])
    return tf.while_loop(lambda turn, _: turn < tf.shape(steps)[0], step, (0, start))[1]


@case(x=ragged([[1.0, 2.0, 3.0, 4.0], [], [5.0, 6.0], [0.5, -1.0], [2.0, 0.0, 1.0, 1.0]], "float32"))
def steps_of_two_numbers(x):
    steps = tf.reshape(x.to_tensor(), [x.nrows(), -1, 2])
    mask = tf.sequence_mask(tf.cast(tf.math.ceil(x.row_lengths() / 2), tf.int64), dtype=tf.float32)
    return tf.reduce_sum(tf.sigmoid(steps) * mask[..., None], 1)
