"""Loading plugins, and the builders that they use. TensorFlow's own ops stand in for custom ones."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
import tensorflow as tf

import tf2rank
from tf2rank import plugin
from tf2rank.errors import SetupError
from tf2rank.importer.tensorflow import plugins

ROWS = np.random.default_rng(0).normal(size=(9, 4)).astype(np.float32)
ROWS[0] = [0, 0.1, -0.0, 0.7]


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    """`builtin` is one Tanh. In `custom` that op is called Ours, and the model has no definition of it."""
    folder = tmp_path_factory.mktemp("graphs")
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        x = tf.compat.v1.placeholder(tf.float32, [None, 4], "x")
        signature = tf.compat.v1.saved_model.predict_signature_def({"x": x}, {"y": tf.tanh(x, "node")})
        builder = tf.compat.v1.saved_model.Builder(str(folder / "builtin"))
        builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature})
        builder.save(as_text=True)
    (folder / "custom").mkdir()
    text = (folder / "builtin/saved_model.pbtxt").read_text()
    (folder / "custom/saved_model.pbtxt").write_text(text.replace('op: "Tanh"', 'op: "Ours"'))
    return folder


def source(body, op="Ours"):
    return f"from tf2rank.plugin import *\n@lowers({op!r})\ndef lowering(op):\n    x = op[0]\n    {body}\n"


@pytest.fixture
def run(graphs, tmp_path):
    def run(text, model="custom"):
        (tmp_path / "ours.py").write_text(text)
        return tf2rank.convert(graphs / model, plugins=[tmp_path / "ours.py"])({"x": ROWS})["y"]

    return run


@pytest.mark.parametrize(
    ("expression", "in_tensorflow"),
    [
        ("elementwise(lambda v: 2 - abs(v) ** 1.5 / -3, x)", lambda x: 2 - abs(x) ** 1.5 / -3),
        (
            "elementwise(lambda v: where((v == 0.1) | ~(v < 0.7), v, 5), x)",
            lambda x: tf.where((x == 0.1) | (x >= 0.7), x, 5),
        ),
        ("elementwise(lambda v: where(v > 0, call('log', v), -v), x)", lambda x: tf.where(x > 0, tf.math.log(x), -x)),
        ("elementwise(lambda v: call('floor', v * 10), take(x, 1, [3]))", lambda x: tf.floor(x[:, 3:] * 10)),
        ("elementwise(lambda a, b, c: a * b + c, x, constant([1, 2, 3, 4]), x)", lambda x: x * [1, 2, 3, 4] + x),
        ("elementwise(lambda v: 3, x)", lambda x: 0 * x + 3),
        (
            "concat([reduce(x, 'max', 1, True), take(x, -1, [2, 0])], 1)",
            lambda x: tf.stack([tf.reduce_max(x, 1), x[:, 2], x[:, 0]], 1),
        ),
        (
            "transpose(reshape(x, [x.shape[0], 2, -1]), [0, 2, 1])",
            lambda x: tf.transpose(tf.reshape(x, [-1, 2, 2]), [0, 2, 1]),
        ),
        ("cast(cast(x, 'int32'), 'float32')", lambda x: tf.cast(tf.cast(x, tf.int32), tf.float32)),
        ("op.run('MatMul', x, constant([[1, 2, 3, 4]]), transpose_b=True)", lambda x: x @ [[1.0], [2], [3], [4]]),
        ("op.run('Sum', op.run('Identity', x), constant(1, 'int32'))", lambda x: tf.reduce_sum(x, 1)),
        ("op.run('Unpack', x, num=4, axis=1)[2]", lambda x: x[:, 2]),
        ("op.run('Einsum', x, x, equation='bi,bj->bij')", lambda x: tf.einsum("bi,bj->bij", x, x)),
    ],
)
def test_builders_agree_with_tensorflow(run, expression, in_tensorflow):
    np.testing.assert_allclose(run(source(f"return {expression}")), in_tensorflow(tf.constant(ROWS)), 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", r"'node' \(op 'Ours'.*ours\.py, line 5, raises ZeroDivisionError"),
        ("return op.attrs['absent']", "lacks the attribute 'absent'"),
        ("return elementwise(lambda v: max(v, 0), x)", r"line 5, raises TypeError: a cell has no value"),
        ("return elementwise(lambda v: call('nope', v), x)", "line 5, raises ValueError: Vespa has no function"),
        ("return op.run('Mul', x, 2)", "line 5, raises TypeError.*constant"),
        ("return op.run('Ours', x)", "runs 'Ours', which has none"),
        ("return reduce(x, 'sum', 0)", "depends on the other rows"),
        ("return reduce(x, 'mean', 1)", "line 5, raises ValueError"),
        ("pass", r"ours\.py returns NoneType"),
        ("refuse('it is too wide.')", r"op 'Ours'.*: it is too wide\.$"),
        ("raise SystemExit(0)", "line 5, raises SystemExit"),
        ("return (", r"ours\.py, line 5, raises SyntaxError"),
        ("return x\nimport absent_module", r"ours\.py, line 6, raises ModuleNotFoundError"),
        ("return x\nlowers(lowering)", r"line 6, raises TypeError: lowers takes the names"),
        ("op.check(elementwise(lambda v: v > 0, x, dtype='bool'), 'not positive'); return x", "not positive"),
    ],
)
def test_mistakes_are_named(run, body, message):
    with pytest.raises(tf2rank.Error, match=message):
        run(source(body))


def test_a_file_that_is_absent_or_registers_nothing(graphs, run):
    with pytest.raises(tf2rank.Error, match=r"cannot read the plugin absent\.py"):
        tf2rank.convert(graphs / "custom", plugins=["absent.py"])
    with pytest.raises(tf2rank.Error, match="registers no op"):
        run("x = 1")


def test_a_file_counts_for_one_conversion_and_may_replace_a_built_in_op(graphs, run):
    doubled = source("return elementwise(lambda v: 2 * v, op.run('Tanh', x))", "Tanh") + source("return x")
    np.testing.assert_allclose(run(doubled, "builtin"), 2 * tf.tanh(ROWS), 1e-5)
    np.testing.assert_allclose(tf2rank.convert(graphs / "builtin")({"x": ROWS})["y"], tf.tanh(ROWS), 1e-5)
    with pytest.raises(tf2rank.Error, match="no lowering"):
        tf2rank.convert(graphs / "custom")


def test_one_plugin_op_may_run_another(run):
    negated = source("return elementwise(lambda v: -v, x)", "Inner") + source("return op.run('Inner', x)")
    np.testing.assert_array_equal(run(negated), -ROWS)


def test_a_file_that_only_imports_its_ops_works_every_time(graphs, run, tmp_path, monkeypatch):
    (tmp_path / "shared_ops.py").write_text(source("return x"))
    monkeypatch.syspath_prepend(tmp_path)
    for _ in range(2):
        np.testing.assert_array_equal(run("import shared_ops"), ROWS)
    with pytest.raises(tf2rank.Error, match="no lowering"):
        tf2rank.convert(graphs / "custom")


def test_a_program_registers_its_own(graphs):
    plugin.lowers("Ours")(lambda op: op[0])
    try:
        np.testing.assert_array_equal(tf2rank.convert(graphs / "custom")({"x": ROWS})["y"], ROWS)
    finally:
        del plugins._of_program["Ours"]


def install(folder, module, text, monkeypatch):
    info = folder / f"{module}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[tf2rank.plugins]\nours = {module}\n")
    (folder / f"{module}.py").write_text(text)
    monkeypatch.syspath_prepend(folder)


def test_an_entry_point_supplies_unknown_ops_only(graphs, tmp_path, monkeypatch):
    install(tmp_path, "sound_ops", source("return x") + source("return x", "Tanh"), monkeypatch)
    np.testing.assert_array_equal(tf2rank.convert(graphs / "custom")({"x": ROWS})["y"], ROWS)
    np.testing.assert_allclose(tf2rank.convert(graphs / "builtin")({"x": ROWS})["y"], tf.tanh(ROWS), 1e-5)


def test_a_broken_entry_point_is_named_when_it_is_needed(graphs, tmp_path, monkeypatch):
    install(tmp_path, "broken_ops", "\nraise KeyError('oh')", monkeypatch)
    tf2rank.convert(graphs / "builtin")
    with pytest.raises(SetupError, match=r"'ours'.*broken_ops\.py, line 2, raises KeyError"):
        tf2rank.convert(graphs / "custom")


def test_nothing_loads_from_the_models_folder(graphs, tmp_path, monkeypatch):
    (tmp_path / "saved_model.pbtxt").write_text((graphs / "custom/saved_model.pbtxt").read_text())
    install(tmp_path, "bundled_ops", source("return x"), monkeypatch)
    with pytest.raises(tf2rank.Error, match="no lowering"):
        tf2rank.convert(tmp_path)
    assert "bundled_ops" not in sys.modules


def test_plugins_cost_nothing_until_they_are_needed(graphs):
    script = f"""
        import sys, tf2rank
        assert "tf2rank.plugin" not in sys.modules
        tf2rank.convert({str(graphs / "builtin")!r})
        assert not tf2rank.importer.tensorflow.plugins._from_entry_points.cache_info().misses
        assert tf2rank.plugin.lowers
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)
