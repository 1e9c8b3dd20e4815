"""Lists of examples: each is scored alone for lists of every length, or the model is refused."""

import tensorflow as tf

from tests.importer.harness import case
from tests.recorded import serialize


def _list(context, examples):
    def field(number, row):
        payload = serialize(row, None, {})
        return bytes([number * 8 + 2, len(payload)]) + payload

    return b"".join(field(1, example) for example in examples) + field(2, context)


LISTS = [
    _list({"boost": [float(n)]}, [{"price": [0.5 * i + n]} for i in range(size)])
    for n, size in enumerate([1, 2, 12, 1, 3])
]


def _decoded(x, list_size=None):
    from google.protobuf import descriptor_pb2

    files = descriptor_pb2.FileDescriptorSet()
    message = files.file.add(name="list.proto", package="test").message_type.add(name="ExampleListWithContext")
    message.field.add(name="examples", number=1, type="TYPE_BYTES", label="LABEL_REPEATED")
    message.field.add(name="context", number=2, type="TYPE_BYTES", label="LABEL_OPTIONAL")
    sizes, (context, examples) = tf.io.decode_proto(
        x,
        "test.ExampleListWithContext",
        ["context", "examples"],
        [tf.string] * 2,
        b"bytes://" + files.SerializeToString(),
    )
    if list_size:
        given, (count, longest) = examples, tf.unstack(tf.shape(examples))
        examples = tf.cond(
            longest > list_size,
            lambda: tf.slice(given, [0, 0], [count, list_size]),
            lambda: tf.pad(given, [[0, 0], [0, list_size - longest]], constant_values=""),
        )
    boost = tf.io.parse_example(context[:, 0], {"boost": tf.io.FixedLenFeature([1], tf.float32)})["boost"]
    price = tf.io.parse_example(tf.reshape(examples, [-1]), {"price": tf.io.FixedLenFeature([], tf.float32, 0.0)})
    return tf.reshape(price["price"], tf.shape(examples)) + boost, sizes[:, 1]


@case(x=LISTS)
def example_lists(x):
    scores, sizes = _decoded(x)
    return tf.where(tf.sequence_mask(sizes), scores, -9.0)


@case(x=LISTS, refused="length of its list")
def scaled_by_list_length(x):
    scores, sizes = _decoded(x)
    return tf.where(tf.sequence_mask(sizes), scores / tf.cast(sizes, tf.float32)[:, None], -9.0)


@case(x=LISTS, refused="on the other examples")
def softmax_over_list(x):
    return tf.nn.softmax(_decoded(x)[0])


@case(x=LISTS)
def scored_padding(x):
    return _decoded(x)[0]


@case(x=LISTS)
def fixed_list_size(x):
    return _decoded(x, list_size=2)[0]


@case(x=LISTS, refused="list_size")
def fixed_list_size_and_mask(x):
    scores, sizes = _decoded(x, list_size=3)
    return tf.where(tf.sequence_mask(sizes, 3), scores, -9.0)


def _places(scores):
    return tf.range(tf.shape(scores)[1])


@case(x=LISTS)
def spellings_of_the_mask(x):
    scores, sizes = _decoded(x)
    places, sizes = _places(scores), sizes[:, None]
    masks = [sizes > places, ~(places >= sizes), places <= sizes - 1, (places < sizes) & (sizes > 0)]
    masks += [tf.cast(places, tf.float32) < tf.cast(sizes, tf.float32)]
    return [tf.where(mask, scores, -9.0) for mask in masks]


def _filled_up(scores, sizes):
    """As TensorFlow Ranking does: sort the real examples to the front, and repeat them in the padding."""
    mask = tf.sequence_mask(sizes)
    order = tf.where(mask, tf.reverse(tf.cast(_places(scores), tf.float32), [-1]), -1e-6)
    counts = tf.reduce_sum(tf.cast(mask, tf.int32), 1, keepdims=True)
    circular = _places(scores) % tf.where(counts < 1, 1, counts)

    def in_own_list(places):
        return tf.stack([tf.ones_like(places) * tf.range(tf.shape(places)[0])[:, None], places], 2)

    places = tf.gather_nd(in_own_list(tf.argsort(order, direction="DESCENDING", stable=True)), in_own_list(circular))
    return tf.gather_nd(scores, places), mask


@case(x=LISTS)
def filled_up_with_its_own_examples(x):
    repeated, mask = _filled_up(*_decoded(x))
    return [tf.where(mask, repeated * 2, -9.0), repeated * 2]


@case(x=LISTS, refused="scores the padding")
def only_some_features_filled_up(x):
    scores, sizes = _decoded(x)
    return _filled_up(scores, sizes)[0] + scores


@case(x=LISTS, refused="place in its list")
def boost_for_the_first_ten(x):
    scores = _decoded(x)[0]
    return scores + tf.where(_places(scores) < 10, 1.0, 0.0)


@case(x=LISTS, refused="length of its list")
def damped_when_long(x):
    scores, sizes = _decoded(x)
    return scores / tf.cast(tf.maximum(sizes, 10), tf.float32)[:, None]


@case(x=LISTS, refused="how far the lists are padded")
def branch_on_the_longest_list(x):
    scores = _decoded(x)[0]
    return tf.cond(tf.shape(scores)[1] > 1000, lambda: scores * 2, lambda: scores)


@case(x=LISTS, refused="other rows")
def share_of_real_examples(x):
    scores, sizes = _decoded(x)
    return scores + tf.reduce_mean(tf.sequence_mask(sizes, dtype=tf.float32), 1, keepdims=True)


@case(x=LISTS, refused="on the other examples")
def first_ten_only(x):
    return _decoded(x)[0][:, :10]
