import pytest

from tf2rank.vespa.expression.names import constant_stem, field_names, function_stem, numbered


@pytest.mark.parametrize(
    ("origin", "stem"),
    [
        ("StatefulPartitionedCall_1/StatefulPartitionedCall/functional_1/dense_1/MatMul", "dense_1"),
        ("functional_1/lstm_3/while/24/functional_1/lstm_3/while/lstm_cell/add_1", "lstm_3_lstm_cell_t24"),
        ("linear/workclass/weighted_sum/SparseFillEmptyRows/SparseFillEmptyRows", "linear_workclass"),
        ("Relu_1:0", "relu_1"),
        ("日本/}", "value"),
        ("", "value"),
    ],
)
def test_a_function_is_named_after_its_layer(origin, stem):
    assert function_stem(origin) == stem


def test_a_constant_is_named_after_its_variable():
    assert constant_stem("dnn/hiddenlayer_3/kernel/part_0") == "dnn_hiddenlayer_3_kernel"


def test_a_layers_steps_are_not_named_like_other_layers():
    assert numbered(["dense", "dense", "dense_2"], "step", last_is_bare=True) == ["dense_step1", "dense", "dense_2"]


def test_legal_field_names_stay_as_they_are():
    assert field_names(["a.b", "a_b", "prís"]) == {"a.b": "a_b_2", "a_b": "a_b", "prís": "pris"}
