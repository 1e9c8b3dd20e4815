import numpy as np
import tensorflow as tf

from tests.importer.harness import case, stand_in
from tests.importer.inputs import fixed, floats, shaped, weights

raw = tf.raw_ops
v1 = tf.compat.v1
INF, NAN = np.inf, np.nan


@case(x=floats(None, 2), unused=floats(None, 3), text=["a", "b", "c", "d", "e"])
def unused_inputs_and_aliased_outputs(x, unused, text):
    y = tf.tanh(x)
    return {"first": y, "second": y, "the input": x, "constant": tf.constant(weights(2))}


@case(x=shaped(weights(4, 3), None), convert={"shapes": {"x": [None, 3]}})
def unknown_rank(x):
    return tf.reduce_sum(x * x, tf.rank(x) - 1)


@case(x=shaped(weights(4, 3), None), refused="rank is unknown.*--shape")
def unknown_rank_without_a_shape(x):
    return x * 2


@case(x=floats(None, None), convert={"shapes": {"x": [None, 3]}})
def open_dimension(x):
    return tf.reduce_mean(x, 1)


@case(x=floats(None, None))
def open_dimension_as_a_list(x):
    return tf.reduce_mean(x, 1), tf.reduce_sum(tf.reshape(tf.tanh(tf.reshape(x, [-1, 1])), tf.shape(x)), 1), x[:, -1]


@case(x=floats(None, None), refused="is open.*--shape 'x=None,3'")
def open_dimension_that_a_layer_fixes(x):
    return x @ weights(3, 1)


@case(x=floats(None, None), refused="--shape 'x=None,SIZE'")
def open_dimension_in_the_output(x):
    return tf.nn.softmax(x)


@case(x=floats(3, None))
def batch_in_second_place(x):
    return weights(2, 3) @ x


def listwise(documents, user):
    return tf.squeeze(tf.nn.relu(documents @ weights(2, 4) + user[:, None]) @ weights(4, 1), -1)


@case(documents=floats(None, 3, 2), user=floats(None, 4))
def list_of_fixed_length(documents, user):
    return listwise(documents, user)


@case(documents=floats(None, None, 2), user=floats(None, 4))
def list_of_any_length(documents, user):
    flat = tf.reshape(documents, [-1, 2]) @ weights(2, 1)
    return listwise(documents, user) + tf.reshape(flat, tf.shape(documents)[:2])


@case(documents=floats(None, 3, 2), user=floats(None, 4))
def list_whose_documents_interact(documents, user):
    return tf.nn.softmax(listwise(documents, user))


@case(x=fixed(weights(4, 3)))
def batch_of_fixed_size(x):
    return x @ weights(3, 1)


@case(user=[[1.0, 2.0]] * 5, x=floats(None, 2), convert={"query": ["user"]}, declines=[{"user": weights(5, 2)}])
def first_row_of_the_query(user, x):
    return [x * user[0], x + user[:1]]


@case(x=floats(None, 2))
def identities(x):
    with tf.control_dependencies([tf.no_op(), raw.ControlTrigger(), raw.PrintV2(input="")]):
        y = tf.identity(x)
    return [
        [y, tf.identity_n([x, -x]), raw.Snapshot(input=x), tf.stop_gradient(x), raw.PreventGradient(input=x)],
        [tf.guarantee_const(x), raw.DeepCopy(x=x), tf.ensure_shape(x, [None, 2]), v1.Print(x, [], first_n=0)],
        [raw.DebugGradientIdentity(input=x), stand_in("DebugIdentityV2", [x], x), stand_in("RefIdentity", [x], x)],
        x * v1.placeholder_with_default(2.0, []),
        x * stand_in("HostConst", [], 3.0, dtype=tf.float32, value=v1.AttrValue(tensor=tf.make_tensor_proto(3.0))),
    ]


@case(x=floats(None, 2), refused="(?s)'extra'.*does not feed it.*'PlaceholderV2'")
def placeholders_outside_the_signature(x):
    return [x + v1.placeholder("float32", name="extra"), x + stand_in("PlaceholderV2", [], 1.0, dtype=tf.float32)]


@case(x=floats(None, 3))
def variables(x):
    resource = v1.get_variable("resource", initializer=weights(3))
    reference = v1.get_variable("reference", initializer=weights(3, 2), use_resource=False)
    old = stand_in("Variable", [], 1.0, dtype=tf.float32)
    return {
        "y": (x * resource) @ reference,
        "shape": raw.VariableShape(input=resource.handle),
        "has values": resource.is_initialized() & v1.is_variable_initialized(reference),
        "old": tf.where(True, x, raw.Select(condition=True, x=x, y=x * old)),
    }


@case(x=floats(None, 3))
def calls(x):
    scale = v1.get_variable("scale", initializer=weights(3))
    inner = tf.function(lambda a: (tf.tanh(a), tf.random.uniform([])), autograph=False)
    pure = tf.function(lambda a: a * a, autograph=False)
    outer = tf.function(lambda a: pure(inner(a)[0]) * scale, autograph=False)
    return outer(x) + outer(-x * 2) + pure(x)


def conditionals(x, flag, index):
    def nested():
        return tf.cond(index > 1, lambda: x * 2, lambda: x - 1)

    return [
        tf.cond(flag, lambda: (tf.sqrt(x), x), lambda: (-x, x * x)),
        tf.cond(~flag, lambda: tf.exp(x), nested),
        tf.cond(flag, lambda: 1.0, lambda: 2.0),
        tf.cond(v1.placeholder_with_default(False, []), lambda: tf.nn.dropout(x, 0.5), lambda: x),
        tf.cond(tf.shape(x)[0] > 0, lambda: x, lambda: x * tf.reduce_sum(x)),
    ]


CONDITIONAL_INPUTS = {"x": floats(None, 2), "flag": fixed(True), "index": fixed(1, "int32")}


@case(**CONDITIONAL_INPUTS)
def if_and_case(x, flag, index):
    scale = v1.get_variable("scale", initializer=2.0)
    branches = [lambda: x, lambda: x * x, lambda: -x]
    cases = [tf.switch_case(index + shift, branches) for shift in (0, 5, -2)]
    return conditionals(x, flag, index), cases, tf.switch_case(index, [lambda: x, lambda: x * scale])


@case(**CONDITIONAL_INPUTS, style="v1")
def switch_and_merge(x, flag, index):
    otherwise, then = raw.Switch(data=x, pred=flag)
    variable = v1.get_variable("reference", initializer=weights(2), use_resource=False)
    by_reference = raw.RefMerge(inputs=raw.RefSwitch(data=variable, pred=flag)).output
    return conditionals(x, flag, index), tuple(raw.Merge(inputs=[otherwise * 2, then * 3])), x * by_reference


@case(x=floats(None, 2), refused="across the batch")
def branch_on_the_whole_batch(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: x, lambda: -x)


def assertions(x, n):
    checks = [tf.debugging.assert_less(x, 5.0), tf.debugging.assert_non_negative(n), tf.debugging.assert_rank(x, 2)]
    with tf.control_dependencies([*checks, tf.debugging.assert_equal(tf.shape(x)[0], tf.shape(n)[0])]):
        return tf.debugging.check_numerics(tf.math.log(x + 3), "log") + raw.CheckNumericsV2(tensor=x, message="x")


ASSERTED = {"x": [[1.0, 2.0], [0.0, 1.0]], "n": [0, 1]}
BROKEN = [{"x": [[1, 2], [0, 5]]}, {"n": [-1, 0]}, {"x": [[1, -3], [0, 1]]}]


@case(**ASSERTED, raises=BROKEN, style="v1")
def assertions_with_switches(x, n):
    return assertions(x, n)


@case(**ASSERTED, raises=BROKEN, style="function")
def assertions_in_a_function(x, n):
    return assertions(x, n)


@case(x=[1.0, 2.0], n=[0, 1], strict=fixed(False), raises=[{"strict": True}])
def checks_only_in_the_branch_taken(x, n, strict):
    return tf.cond(strict, lambda: x + tf.cast(1 // n, "float32"), lambda: x)


@case(x=floats(None, 3))
def noise_that_is_switched_off(x):
    shape, one, zero = tf.shape(x), v1.placeholder_with_default(1.0, []), v1.placeholder_with_default(0.0, [])
    seed = tf.constant([1, 2])
    key, counter = raw.StatelessRandomGetKeyCounter(seed=seed)
    counted = {"shape": shape, "key": key, "counter": counter, "alg": 1}
    noises = [
        *(raw.RandomStandardNormal(shape=shape, dtype="float32"), raw.TruncatedNormal(shape=shape, dtype="float32")),
        *(raw.StatelessRandomNormal(shape=shape, seed=seed), raw.StatelessTruncatedNormal(shape=shape, seed=seed)),
        *(raw.StatelessRandomNormalV2(**counted), raw.StatelessTruncatedNormalV2(**counted)),
        raw.StatelessRandomUniform(shape=shape, seed=seed),
    ]
    return [
        x / one * tf.floor(one + tf.random.uniform(shape, 0.0, one)),
        x * tf.cast(tf.random.uniform(shape) >= zero, "float32"),
        [
            tf.nn.dropout(x, zero),
            tf.nn.dropout(x, zero, [shape[0], 1]),
            tf.nn.experimental.stateless_dropout(x, zero, seed),
        ],
        [x * tf.random.normal(shape, 1.0, zero), *(x + noise * zero for noise in noises)],
    ]


@case(x=floats(None, 3), refused="RandomUniform.*draws random numbers")
def dropout(x):
    return tf.nn.dropout(x, 1e-6)


@case(x=floats(None, 3), refused="RandomStandardNormal.*draws random numbers")
def gaussian_noise(x):
    return x + tf.random.normal([3], stddev=1e-9)


def writes():
    reference = v1.get_variable("reference", initializer=weights(3), use_resource=False)
    resource = v1.get_variable("resource", initializer=weights(3)).handle
    counters = [v1.get_variable(f"count{kind}", initializer=0, use_resource=kind) for kind in (False, True)]
    ones, places = np.ones(3, "float32"), [0, 1, 2]
    yield from (
        raw.CountUpTo(ref=counters[0], limit=9),
        raw.ResourceCountUpTo(resource=counters[1].handle, limit=9, T="int32"),
    )
    for how in ("", "Add", "Sub"):
        yield getattr(raw, f"Assign{how}")(ref=reference, value=ones)
        yield getattr(raw, f"Assign{how}VariableOp")(resource=resource, value=ones)
    for how in ("Update", "Add", "Sub", "Mul", "Div", "Max", "Min"):
        yield getattr(raw, f"Scatter{how}")(ref=reference, indices=places, updates=ones)
        yield getattr(raw, f"ResourceScatter{how}")(resource=resource, indices=places, updates=ones)
    for how in ("Update", "Add", "Sub"):
        yield getattr(raw, f"ScatterNd{how}")(ref=reference, indices=[[0]], updates=[1.0])
        yield getattr(raw, f"ResourceScatterNd{how}")(ref=resource, indices=[[0]], updates=[1.0])
    table = raw.MutableHashTableV2(key_dtype="int32", value_dtype="float32")
    yield raw.LookupTableInsertV2(table_handle=table, keys=places, values=ones)
    yield raw.LookupTableRemoveV2(table_handle=table, keys=places)
    old_table = raw.MutableHashTable(key_dtype="int32", value_dtype="float32")
    yield raw.LookupTableInsert(table_handle=old_table, keys=places, values=ones)


@case(x=floats(None, 3))
def writes_that_no_output_reads(x):
    with tf.control_dependencies(list(writes())[:-3]):
        return tf.identity(x)


@case(x=floats(None, 3), refused="changes the model's state")
def writes_that_an_output_reads(x):
    with tf.control_dependencies(list(writes())):
        return x * tf.add_n(v1.global_variables()[:2])


@case(x=floats(None, 3))
def initialiser_that_writes_twice(x):
    variable = v1.Variable([1.0, 2.0, 3.0], collections=[v1.GraphKeys.LOCAL_VARIABLES])
    first, last = tf.constant([4.0, 5.0, 6.0]), tf.constant([7.0, 8.0, 9.0])
    with tf.control_dependencies([raw.AssignVariableOp(resource=variable.handle, value=first)]):
        write = raw.AssignVariableOp(resource=variable.handle, value=last)
    v1.add_to_collection(v1.GraphKeys.TABLE_INITIALIZERS, write)
    return x * variable
