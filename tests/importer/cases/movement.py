import numpy as np
import tensorflow as tf

from tests.importer.harness import case
from tests.importer.inputs import fixed, floats, integers, weights

raw = tf.raw_ops
v1 = tf.compat.v1
INF, NAN = np.inf, np.nan


@case(x=floats(None, 2, 6), y=floats(None, 1, 1))
def reshapes(x, y):
    batch = tf.shape(x)[0]
    return [
        [tf.reshape(x, shape) for shape in ([-1, 12], [-1, 3, 4], [-1, 6], [-1], [batch, 4, -1], [1, batch * 4, 3])],
        [tf.reshape(tf.transpose(x, [0, 2, 1]), [-1, 4, 3]), tf.reshape(tf.transpose(x), [3, 4, -1])],
        [tf.reshape(tf.reshape(x, [-1, 3]) @ weights(3, 2), [-1, 8]), tf.reshape(x, [-1, 4, 3]) + weights(4, 3)],
        [x[:, None, ..., None], tf.expand_dims(x, 0), tf.squeeze(y, [1]), tf.squeeze(y, [-1, 1])],
        [raw.ConjugateTranspose(x=x, perm=tf.math.invert_permutation([1, 2, 0]))],
    ]


@case(x=floats(None, 2, 3), y=floats(None, 2, 1), z=floats(None))
def joins_and_splits(x, y, z):
    joined = tf.concat([x, y, x * 2, tf.ones_like(y), x[..., :0]], -1)
    return [
        [joined, joined[..., 3], joined[..., 7], raw.Concat(concat_dim=1, values=[x, x])],
        [tf.concat([z[:, None] + number for number in range(40)], 1), tf.stack([z, -z]), tf.stack([x, -x], 2)],
        [tf.unstack(x, axis=2), tf.split(joined, 4, 2), tf.split(x, [1, -1], -1), tf.split(x, 1, 0)],
        [tf.tile(x, [1, 2, 2]), tf.tile(z[None], [3, 1]), tf.repeat(x, 2, 1), tf.repeat(weights(3, 2), [2, 0, 1], 0)],
        [tf.tile(weights(1, 2), [tf.shape(x)[0], 2]), tf.pad(x, [[0, 0], [1, 0], [2, 1]])],
        tf.pad(y, [[0, 0], [0, 0], [0, 2]], constant_values=-1.5),
    ]


@case(x=floats(None, 2, 3), y=fixed(weights(3)))
def batch_merged_behind_another_axis(x, y):
    merged = tf.reshape(tf.transpose(x, [1, 0, 2]), [-1, 3])
    return [
        merged + tf.fill(tf.shape(merged), 2.0),
        tf.broadcast_to(merged, tf.shape(merged)),
        tf.parallel_stack([y, -y]),
    ]


@case(x=floats(None, 4, 5))
def slices(x):
    return [
        [x[:, 1], x[:, -1, -2], x[..., ::-1], x[:, 1:99, 3:0:-2], x[:, None, ::3, 2], x[:, -3:-1], x[: tf.shape(x)[0]]],
        [
            tf.slice(x, [0, 1, 2], [-1, 2, -1]),
            tf.slice(x, [0, 0, 0], [tf.shape(x)[0], 1, 1]),
            x[:, 1:][:, ::2][..., 1:],
        ],
    ]


@case(
    x=floats(None, 4, 5),
    at=fixed(1, "int32"),
    raises=[{"at": 4}],
    declines=[{"at": -1}],
)
def slices_at_computed_positions(x, at):
    return [
        [x[:, at], x[:, at - 3, at], x[:, at : at + 2], x[..., at - 1 : at + 3 : 2], tf.constant(weights(4, 2))[at]],
        [tf.slice(x, [0, at, 1], [-1, 2, 3]), tf.roll(x, at, 2), tf.roll(x, [-at * 6, 1], [1, 2])],
    ]


@case(x=floats(None, 4), at=fixed(1, "int32"))
def slice_of_computed_length(x, at):
    return tf.reduce_sum(x[:, :at], 1)


@case(x=floats(None, 3, 4), length=[0, 1, 2, 3, 2], raises=[{"length": [5] * 5}])
def reorderings(x, length):
    margins = [[0, 0], [2, 1], [0, 3]]
    return [
        [tf.reverse(x, [1, -1]), raw.Reverse(tensor=x, dims=[False, True, False]), tf.roll(x, [1, -5, 2], [1, 2, 1])],
        [tf.pad(x, margins, "REFLECT"), tf.pad(x, margins, "SYMMETRIC")],
        [tf.reverse_sequence(x, length, 1, 0), tf.reverse_sequence(tf.transpose(x), length, 0, 2)],
        tf.reverse_sequence(x, [1, 4, 2], 2, 1),
    ]


@case(x=floats(None, 3, 4), y=fixed(weights(2, 3)))
def diagonals(x, y):
    x = v1.placeholder_with_default(x, None)  # TensorFlow infers wrong shapes for bands with an open batch
    outputs = [tf.linalg.band_part(x, *band) for band in ((-1, 0), (0, -1), (1, 1))]
    for k, align in ((0, "RIGHT_LEFT"), (-1, "LEFT_LEFT"), ((-1, 2), "RIGHT_LEFT"), ((-2, -1), "LEFT_RIGHT")):
        part = raw.MatrixDiagPartV3(input=x, k=k, padding_value=9.0, align=align)
        outputs += [part, tf.linalg.set_diag(x, -part, k=k, align=align)]
        outputs += [tf.linalg.diag(part, k=k, padding_value=7, align=align)]
    band = raw.MatrixDiagPartV2(input=x, k=[1, 2], padding_value=0.0)
    return [
        outputs,
        [raw.MatrixDiag(diagonal=x[:, 0]), raw.MatrixDiagPart(input=x), raw.MatrixSetDiag(input=x, diagonal=x[..., 0])],
        [band, raw.MatrixDiagV2(diagonal=band, k=[1, 2], num_rows=3, num_cols=-1, padding_value=1.0)],
        [raw.MatrixSetDiagV2(input=x, diagonal=-band, k=[1, 2]), tf.linalg.trace(x)],
        [raw.Diag(diagonal=y), raw.DiagPart(input=y[..., None, None] - y * 2), x @ tf.eye(4)],
    ]


@case(x=floats(None, 3))
def constant_linear_algebra(x):
    matrix = weights(3, 3) + np.eye(3, dtype="float32") * 3
    lower = tf.linalg.cholesky(matrix @ matrix.T)
    return [
        [x @ tf.linalg.inv(matrix), x * tf.linalg.det(matrix), tf.linalg.solve(matrix, tf.transpose(x), adjoint=True)],
        [x @ lower, tf.linalg.triangular_solve(matrix, x[..., None], lower=False)],
    ]


@case(x=floats(None, 2, 2), refused="no solver")
def inverse_of_an_input(x):
    return tf.linalg.inv(x)


@case(x=floats(None, 4))
def scatters(x):
    columns, shape = tf.transpose(x), [6, tf.shape(x)[0]]
    places, base = [[1], [5], [1], [0]], tf.concat([columns, columns[:2]], 0)
    updates = [tf.tensor_scatter_nd_add, tf.tensor_scatter_nd_sub, tf.tensor_scatter_nd_max, tf.tensor_scatter_nd_min]
    parts = tf.dynamic_partition(columns, [1, 0, 1, 2], 3)
    return [
        [tf.scatter_nd(places, columns, shape), tf.scatter_nd([[0, 1], [2, 0]], columns[:2], [3, 2, shape[1]])],
        [update(base, places, -columns) for update in (*updates, tf.tensor_scatter_nd_update)],
        [raw.ScatterNdNonAliasingAdd(input=base, indices=places, updates=columns), parts],
        [
            tf.dynamic_stitch([[2], [0, 2], [1]], parts),
            raw.ParallelDynamicStitch(indices=[1, [2, 0]], data=[columns[0], parts[1]]),
        ],
    ]


@case(x=floats(None, 4), ids=integers(None, 1, high=4), refused="reduces across the batch")
def scatter_by_an_input(x, ids):
    return tf.scatter_nd(ids, x, [4, 4])


@case(x=floats(None, 4))
def selections_of_constants(x):
    ids = tf.constant([3, 1, 3, 0, 1])
    return [
        [tf.boolean_mask(x, [True, False, True, True], axis=1), tf.where([[0, 2], [1, 1]])],
        [*tf.unique(ids), *tf.unique_with_counts(ids), *v1.setdiff1d(ids, [1, 7]), *tf.unique([b"b", b"a", b"b"])],
    ]


@case(x=floats(None, 3), start=fixed(0.5))
def from_shapes(x, start):
    shape, other = tf.shape_n([x, x[:, :1]])
    return [
        [tf.fill(shape, 2.5), tf.fill([shape[0], 2], start), tf.ones(tf.broadcast_dynamic_shape(other, [1, 4]))],
        [tf.broadcast_to(x[:, :1], shape), tf.broadcast_to(weights(3), shape), tf.broadcast_to(x, [2, shape[0], 3])],
        [raw.ZerosLike(x=x), raw.OnesLike(x=x), tf.reshape(x, [raw.Size(input=x)]), raw.Rank(input=x), shape[1:]],
        [x + tf.range(0.5, -1, -0.5), tf.range(2, 11, 3), tf.linspace(start, 2.0, 4)],
        [raw.LinSpace(start=start, stop=-1.0, num=count) for count in (1, 4)],
        tf.sequence_mask(tf.cast(x[:, 0] + 2, "int32"), 4),
    ]


@case(x=floats(None, 3, 4), ids=integers(None, 2, high=3), raises=[{"ids": [[0, 3]] * 5}, {"ids": [[-1, 0]] * 5}])
def gathers(x, ids):
    table = v1.get_variable("table", initializer=weights(3, 2))
    return [
        [tf.gather(table, ids), tf.gather(weights(3), ids[:, 0]), tf.gather(weights(2, 3, 2), ids, axis=1)],
        [raw.Gather(params=weights(3, 2), indices=ids), table.gather_nd(ids[:, :1]), tf.gather([5, 6, 7], ids)],
        [tf.gather(x, [2, 0, 2], axis=1), tf.gather(x, [[3], [1]], axis=-1), tf.gather(x, 1, axis=2)],
        [
            tf.gather(x, ids, batch_dims=1),
            tf.gather(x, ids, axis=2, batch_dims=1),
            tf.gather(x, ids[:, 0], batch_dims=1),
        ],
        [tf.gather(x[:, :2], ids, batch_dims=2), tf.gather(x, tf.range(tf.shape(x)[0]))],
    ]


@case(x=floats(None, 3, 4), ids=integers(None, 2, dtype="int32", high=3), raises=[{"ids": [[0, 4]] * 5}])
def gathers_by_coordinates(x, ids):
    row_numbers = tf.range(tf.shape(x)[0])
    pairs = tf.stack([ids, ids[:, ::-1]], 1)
    return [
        [
            tf.gather_nd(weights(3, 4, 2), ids),
            tf.gather_nd(weights(3, 4), pairs),
            tf.gather_nd(weights(3, 4), [[1, 2]]),
        ],
        [
            tf.gather_nd(x, tf.stack([row_numbers, ids[:, 0]], 1)),
            tf.gather_nd(x, tf.concat([row_numbers[:, None], ids], 1)),
        ],
        [
            tf.gather_nd(x, ids, batch_dims=1),
            tf.gather_nd(x, pairs, batch_dims=1),
            tf.gather_nd(x, ids[..., None], batch_dims=1),
        ],
        [tf.gather_nd(x[:, :2], ids[..., None], batch_dims=2), tf.gather_nd(tf.transpose(x), [[0, 1], [3, 2]])],
        tf.gather_nd(x, tf.zeros([2, 0], "int32")),
    ]


@case(x=floats(None, 3, 4), ids=integers(None, 2, dtype="int32", high=3), declines=[{"ids": [[3, 0]] + [[0, 0]] * 4}])
def gathers_from_a_flattened_batch(x, ids):
    batch, flat = tf.shape(x)[0], tf.reshape(x, [-1, 4])
    offsets = tf.range(batch) * 3
    return [tf.gather(flat, offsets + ids[:, 0]), tf.gather(flat, tf.reshape(ids + offsets[:, None], [-1]))]


@case(ids=[[0, 2], [3, -1], [1, 1]])
def one_hot(ids):
    return [
        [tf.one_hot(ids, 3), tf.one_hot(ids, 3, 5, -1, axis=0), tf.one_hot(ids[:, 0], 1), tf.one_hot([1, 5], 2)],
        [tf.one_hot(ids, 2, True, False, axis=1), tf.one_hot(ids[:, 0], 4) @ weights(4, 2)],
    ]
