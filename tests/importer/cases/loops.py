"""Loops of both generations. Most cases come twice: as a While node, and as TF1's cycle of nodes."""

import tensorflow as tf

from tests.importer.harness import case
from tests.importer.inputs import fixed, floats, rows, weights

v1 = tf.compat.v1
LENGTHS = rows([2, 0, 3, 1, 2], "int32")  # none has all 4 steps, so TensorFlow stops early


def in_both_forms(**arguments):
    def declare(function):
        def as_cycle(**inputs):
            return function(**inputs)

        as_cycle.__name__ = f"{function.__name__}_in_tf1"
        globals()[as_cycle.__name__] = case(style="v1", **arguments)(as_cycle)
        return case(**arguments)(function)

    return declare


def repeat(count, step, state, **options):
    return tf.while_loop(lambda i, _: i < count, lambda i, s: (i + 1, step(i, s)), (0, state), **options)[1]


def advance(state, x):
    return tf.tanh(state @ weights(3, 3) + x)


class Cell:
    state_size = output_size = 3

    def zero_state(self, rows, dtype):
        return tf.zeros([rows, 3], dtype)

    def __call__(self, x, state):
        state = advance(state, x @ weights(2, 3))
        return state * 2, state


@in_both_forms(x=floats(None, 3))
def counted(x):
    kernel = v1.get_variable("kernel", initializer=weights(3, 3), use_resource=True)
    return [
        repeat(4, lambda i, s: tf.tanh(s @ kernel) + tf.cast(i, tf.float32), x),
        repeat(0, lambda i, s: s * 2, x),
        repeat(9, lambda i, s: s * x, x, maximum_iterations=2),
        repeat(
            3,
            lambda i, s: tf.concat([s, s[:, -1:] * 2], 1),
            x,
            shape_invariants=(tf.TensorShape([]), tf.TensorShape(None)),
        ),
    ]


@in_both_forms(x=floats(None, 3))
def nested_with_conds(x):
    def inner(i, state):
        return repeat(i, lambda j, s: tf.cond(tf.equal((i + j) % 2, 0), lambda: s + x, lambda: advance(s, x)), state)

    return repeat(4, inner, x)


@in_both_forms(x=fixed([0.5, -1.0, 2.0]), flag=fixed(True))
def inside_conds(x, flag):
    def branching(i, state):
        return tf.cond(state[i] > 0, lambda: state - x, lambda: repeat(2, lambda j, s: s * x, state))

    return [
        tf.cond(flag, lambda: repeat(3, branching, x), lambda: x),
        tf.cond(tf.logical_not(flag), lambda: repeat(3, branching, x), lambda: x),
        tf.cond(tf.constant(False), lambda: repeat(3, branching, x), lambda: -x),
    ]


@case(x=floats(None, 3), style="v1")
def reference_variable_in_a_loop(x):
    kernel = v1.Variable(weights(3, 3), use_resource=False)
    return v1.while_loop(lambda i, *_: i < 2, lambda i, s, k: (i + 1, s @ k, k), (0, x, kernel._ref()))[1]


@in_both_forms(x=floats(None, 4, 3))
def scans_and_folds(x):
    steps = tf.transpose(x, [1, 0, 2])
    return [tf.scan(advance, steps), tf.scan(advance, steps, reverse=True), tf.foldr(advance, steps)]


def masked_steps(x, lengths, runs, is_over, outputs_are_masked=True):
    steps = tf.TensorArray(tf.float32, 4).unstack(tf.transpose(x, [1, 0, 2]))
    zeros = tf.zeros_like(x[:, 0])

    def step(time, state, outputs):
        new = advance(state, steps.read(time))
        output = tf.where(is_over(time), zeros, new) if outputs_are_masked else new
        return time + 1, tf.where(is_over(time), state, new), outputs.write(time, output)

    start = (0, zeros, tf.TensorArray(tf.float32, 4))
    time, state, outputs = tf.while_loop(lambda time, *_: runs(time), step, start, maximum_iterations=4)
    return time, state, outputs.stack()


def until_the_longest(x, lengths, **options):
    return masked_steps(x, lengths, lambda t: t < tf.reduce_max(lengths), lambda t: t >= lengths[:, None], **options)


@in_both_forms(x=floats(None, 4, 3), lengths=LENGTHS)
def bounded_by_the_longest(x, lengths):
    mask = tf.sequence_mask(lengths, 4)
    longest = tf.cast(tf.reduce_max(tf.cast(lengths, tf.int64)), tf.int32)
    return [
        until_the_longest(x, lengths)[1:],
        until_the_longest(x, lengths, outputs_are_masked=False)[1],
        masked_steps(x, lengths, lambda t: tf.reduce_any(t < lengths), lambda t: ~mask[:, t, None])[1:],
        masked_steps(x, lengths, lambda t: ~(t > longest - 1), lambda t: ~(lengths > t)[:, None])[1:],
    ]


@in_both_forms(x=floats(None, 4, 3), lengths=LENGTHS, refused="past its length")
def unmasked_outputs_up_to_the_longest(x, lengths):
    return until_the_longest(x, lengths, outputs_are_masked=False)[2]


@case(x=floats(None, 4, 3), lengths=LENGTHS, refused="past its length")
def number_of_turns_up_to_the_longest(x, lengths):
    return until_the_longest(x, lengths)[0]


@case(x=floats(None, 4, 3), lengths=LENGTHS, refused="past its length")
def mask_one_step_too_long(x, lengths):
    return masked_steps(x, lengths, lambda t: t < tf.reduce_max(lengths), lambda t: t > lengths[:, None])[1]


@case(x=floats(None, 4, 3), lengths=LENGTHS, others=LENGTHS, refused="past its length")
def mask_of_other_lengths(x, lengths, others):
    return masked_steps(x, lengths, lambda t: t < tf.reduce_max(lengths), lambda t: t >= others[:, None])[1]


@case(x=floats(None, 4, 3), lengths=LENGTHS, refused="depends on the other rows")
def bounded_by_the_shortest(x, lengths):
    return masked_steps(x, lengths, lambda t: t < tf.reduce_min(lengths), lambda t: t >= lengths[:, None])[1]


def step_with_shortcuts(time, state, x, lengths, margin=0):
    """As in static_rnn: skip the step if all rows are over, and the select if none is."""

    def stepped():
        new = advance(state, x[:, time])
        is_plain = time < tf.reduce_min(lengths) + margin
        return tf.cond(is_plain, lambda: new, lambda: tf.where(time >= lengths[:, None], state, new))

    return tf.cond(time >= tf.reduce_max(lengths), lambda: state, stepped)


@in_both_forms(x=floats(None, 4, 3), lengths=rows([2, 1, 3, 1, 2], "int32"))
def shortcuts_for_the_batch(x, lengths):
    return repeat(4, lambda time, state: step_with_shortcuts(time, state, x, lengths), x[:, 0])


@in_both_forms(x=floats(None, 4, 3), lengths=LENGTHS, refused="reduces across the batch")
def shortcut_taken_too_often(x, lengths):
    return step_with_shortcuts(1, x[:, 0], x, lengths, margin=1)


@case(x=floats(None, 4, 2), lengths=LENGTHS, style="v1")
def tf1_library_rnns(x, lengths):
    both_ways = v1.nn.bidirectional_dynamic_rnn(Cell(), Cell(), x, lengths, dtype=tf.float32)
    return [both_ways, v1.nn.static_rnn(Cell(), tf.unstack(x, axis=1), sequence_length=lengths, dtype=tf.float32)]


@in_both_forms(x=floats(None, 3), ids=[3, 0, 1, 2, 1])
def map_over_the_batch(x, ids):
    def of_row(pair):
        row, number = pair
        chosen = tf.cond(number > 1, lambda: row * weights(3), lambda: tf.gather(weights(4, 3), number))
        return chosen - tf.reduce_mean(row), tf.map_fn(lambda cell: cell * row[0], row)

    def by_subscript(i, results):
        return results.write(i, x[i] * x[i, 1] + tf.gather(x, i)[::-1])

    size = tf.shape(x)[0]
    return [
        tf.map_fn(of_row, (x, ids), fn_output_signature=(tf.float32, tf.float32)),
        repeat(size, by_subscript, tf.TensorArray(tf.float32, size)).stack(),
    ]


@case(text=["3", "14", "-2", "0", "7"])
def map_over_strings(text):
    return tf.map_fn(lambda item: tf.strings.to_number(item) * 2, text, fn_output_signature=tf.float32)


def record(**features):
    lists = {name: {"float_list": {"value": values}} for name, values in features.items()}
    return tf.train.Example(features={"feature": lists}).SerializeToString()


@in_both_forms(records=[record(x=[1, 2], more=[3]), record(x=[4, 5]), record(x=[6, 7], more=[8, 9])])
def map_over_records(records):
    def parsed(one):
        kinds = {"x": tf.io.FixedLenFeature([2], tf.float32), "more": tf.io.VarLenFeature(tf.float32)}
        features = tf.io.parse_single_example(one, kinds)
        return features["x"] * 2, tf.reduce_sum(tf.sparse.to_dense(features["more"]))

    return tf.map_fn(parsed, records, fn_output_signature=(tf.float32, tf.float32))


@in_both_forms(x=floats(None, 3, low=0.1, high=3))
def turns_that_each_row_decides(x):
    def doublings(row):
        def step(count, value, seen):
            return count + 1, value * 2, seen.write(count, value)

        start = (0, row, tf.TensorArray(tf.float32, 3, element_shape=[3]))
        count, value, seen = tf.while_loop(lambda n, value, _: value[0] < 4, step, start, maximum_iterations=3)
        return count, value, seen.stack()

    return tf.map_fn(doublings, x, fn_output_signature=(tf.int32, tf.float32, tf.float32))


@in_both_forms(x=floats(None, 3), refused="carries a value from one row of the batch to the next")
def scan_over_the_batch(x):
    return tf.scan(lambda total, row: total + row, x, tf.zeros(3))


@case(x=floats(None, 3), refused="depends on the other rows")
def map_against_all_rows(x):
    return tf.map_fn(lambda row: row * x, x)


@case(x=floats(None, 3), refused="pairs every row with every other")
def map_within_a_map(x):
    return tf.map_fn(lambda row: tf.map_fn(lambda other: row * other, x), x)


@case(x=floats(None, 3), refused="by their place in the batch")
def map_that_reads_the_next_row(x):
    size, items = tf.shape(x)[0], tf.TensorArray(tf.float32, tf.shape(x)[0]).unstack(x)
    return repeat(size, lambda i, results: results.write(i, items.read(i + 1)), items).stack()


@case(x=floats(None, 3), refused="place in the batch")
def map_that_uses_the_row_number(x):
    size = tf.shape(x)[0]
    return repeat(
        size, lambda i, out: out.write(i, x[i] * tf.cast(i, tf.float32)), tf.TensorArray(x.dtype, size)
    ).stack()


@case(x=floats(None, 3), refused="never end")
def endless(x):
    return tf.while_loop(lambda i, _: i >= 0, lambda i, state: (i + 1, advance(state, x)), (0, x))[1]


@case(x=fixed(1.5), refused="constant maximum_iterations")
def without_a_maximum(x):
    return tf.while_loop(lambda value: value < 100, lambda value: (value * 2,), (x,))


@case(x=floats(None, 3))
def branch_for_the_device(x):
    return tf.switch_case(tf.raw_ops.DeviceIndex(device_names=["GPU", "CPU"]), [lambda: x, lambda: -x, lambda: x * 2])
