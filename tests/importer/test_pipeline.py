"""What an import does beyond giving the right numbers, which test_cases.py checks."""

import numpy as np
import pytest
import tensorflow as tf

import tf2rank
from tests.importer.cases import graphs
from tests.importer.cases.list_arithmetic import masked_recurrence
from tests.importer.harness import Trial, case, stand_in, trial_of
from tests.importer.inputs import floats, integers, weights
from tf2rank.errors import InputError
from tf2rank.importer import Request, Unconvertible, import_model
from tf2rank.savedmodel import open_saved_model


def imported(declared):
    return import_model(open_saved_model(trial_of(declared).saved), Request(**declared.convert))


def field_shapes(declared):
    return {field.name: field.type.shape for field in imported(declared).interface.fields}


@pytest.mark.parametrize("declared", [graphs.list_of_fixed_length, graphs.list_of_any_length], ids=lambda c: c.name)
def test_a_listwise_model_scores_one_document(declared):
    assert field_shapes(declared) == {"documents": (2,), "user": (4,)}
    trial = trial_of(declared)
    (expected,) = trial.expected(declared.inputs).values()
    documents, user = (declared.inputs[name].values[0] for name in ("documents", "user"))
    scores = tf2rank.load(trial.package, engine="numpy").rank({"user": user}, {"documents": documents})
    np.testing.assert_allclose(scores, expected[0], rtol=1e-5, atol=1e-6)


def test_a_list_whose_documents_interact_stays_whole():
    assert field_shapes(graphs.list_whose_documents_interact) == {"documents": (3, 2), "user": (4,)}


def test_a_batch_of_fixed_size_is_scored_row_by_row():
    assert field_shapes(graphs.batch_of_fixed_size) == {"x": (3,)}


def test_an_unused_input_gets_no_field():
    assert field_shapes(graphs.unused_inputs_and_aliased_outputs) == {"x": (2,)}


def test_an_assertion_names_its_row():
    model = tf2rank.load(trial_of(graphs.assertions_in_a_function).package, engine="numpy")
    with pytest.raises(InputError, match=r"row 1 .*assert"):
        model({"x": [[1, 2], [9, 2]], "n": [0, 0]})


@case(x=floats(None, 2))
def several_faults(x):
    custom = stand_in("Homemade", [x], x)
    noisy = x + tf.random.normal([2])
    return {"a": stand_in("Another", [custom], x), "b": custom + noisy, "c": x - tf.reduce_mean(x), "fine": x * 2}


def test_all_problems_are_reported_together():
    with pytest.raises(Unconvertible) as refusal:
        imported(several_faults)
    needed_by = {problem.op: problem.needed_by for problem in refusal.value.problems}
    assert needed_by == {"Homemade": ("a", "b"), "Another": ("a",), "RandomStandardNormal": ("b",), "Mean": ("c",)}
    assert all(problem.node in str(refusal.value) for problem in refusal.value.problems)


def test_the_sound_outputs_of_a_faulty_model_convert():
    model = tf2rank.convert(trial_of(several_faults).saved, outputs=["fine"])
    assert model({"x": [[1, 2]]})["fine"].tolist() == [[2, 4]]


def test_a_long_chain_needs_no_recursion():
    @case(x=floats(None, 2))
    def chain(x):
        graph = tf.compat.v1.GraphDef()
        graph.node.add(name="0", op="Placeholder").attr["dtype"].type = tf.float32.as_datatype_enum
        for number in range(1, 20_001):
            node = graph.node.add(name=str(number), op="Identity" if number % 100 else "Sin", input=[str(number - 1)])
            node.attr["T"].type = tf.float32.as_datatype_enum
        return tf.import_graph_def(graph, {"0": x}, ["20000:0"])

    Trial(chain).check("numpy")


def test_a_few_of_very_many_candidates():
    @case(query=floats(None, 1), single_row=False)
    def retrieval(query):
        return tuple(tf.math.top_k(tf.round(query * weights(1, 300_000) * 1000), 10))

    Trial(retrieval).check("numpy")


def test_a_capped_list_is_refused_when_its_side_is_encoded():
    model = tf2rank.convert(trial_of(masked_recurrence).saved, query=["ids"], max_list_length=3)
    assert model.encode_queries({"ids": [[1] * 3]})
    with pytest.raises(tf2rank.Error, match="has over 3 items"):
        model.encode_queries({"ids": [[1] * 4]})


def test_an_asset_is_missed_only_by_outputs_that_read_it(tmp_path):
    module, words = tf.Module(), tmp_path / "words.txt"
    words.write_text("red\nblue\n")
    module.table = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1), -1)
    specs = [tf.TensorSpec([None]), tf.TensorSpec([None], tf.string)]
    serve = tf.function(lambda x, word: {"double": 2 * x, "id": module.table.lookup(word)}, input_signature=specs)
    tf.saved_model.save(module, tmp_path / "saved", serve)
    (tmp_path / "saved" / "assets" / "words.txt").unlink()
    assert tf2rank.convert(tmp_path / "saved", outputs=["double"])({"x": [2.0]})["double"] == [4]
    with pytest.raises(tf2rank.Error, match=r"'words\.txt' is missing"):
        tf2rank.convert(tmp_path / "saved")
    with pytest.raises(tf2rank.Error, match="cannot run"):  # and is not given the file outside the model's folder
        tf2rank.verify(tmp_path / "saved", outputs=["double"])


def test_drawn_rows_stay_clear_of_integer_overflow():
    trial = Trial(case(x=integers(None, dtype="int32"))(lambda x: 2 * x))
    assert tf2rank.verify(trial.saved)
