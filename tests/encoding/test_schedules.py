import numpy as np
import pytest

from tf2rank.encoding import steps
from tf2rank.encoding.column import Column
from tf2rank.encoding.schedules import schedule_of


def constant(value):
    return steps.make("constant", values=np.array([value]))


@pytest.mark.parametrize("splits", [None, np.array([0, 0, 30, 50])])
def test_arithmetic_on_a_bucket_is_one_step_with_the_same_values(splits):
    words = steps.make("feature", name="words", dtype="string", width=1, is_list=splits is not None)
    bucket = steps.make("hash_fast", words, buckets=11)
    shard = steps.make("floor_mod", bucket, constant(3))
    row = steps.make("select", steps.make("equal", shard, constant(1)), bucket, steps.make("add", shard, constant(20)))
    columns = {words: Column(np.array([[b"%d" % number] for number in range(50)], object), splits)}
    wanted = steps.run(row, columns)

    schedule = schedule_of([row])
    assert [step for step, _, _ in schedule] == [words, bucket, row]
    for step, compute, operands in schedule[1:]:
        columns[step] = compute(*(columns[operand] for operand in operands))
    np.testing.assert_array_equal(columns[row].values, wanted.values, strict=True)
    assert columns[row].splits is splits


def test_a_step_that_fails_for_some_bucket_is_left_as_it_is():
    bucket = steps.make("hash_fast", steps.make("feature", name="w", dtype="string", width=1, is_list=False), buckets=5)
    quotient = steps.make("floor_div", constant(7), bucket)
    assert schedule_of([quotient])[-1][2] == quotient.operands


@pytest.mark.parametrize("token", [b"", b"b", b"[MASK]"])
def test_a_masked_vocabulary_is_one_lookup(token):
    words = steps.make("feature", name="words", dtype="string", width=1, is_list=False)
    ids = steps.make("lookup", words, keys=np.array([b"a", b"b"], object), values=np.array([2, 3]), default=1)
    is_masked = steps.make("equal", steps.make("constant", values=np.array([token], object)), words)
    given = [b"a", b"b", b"", b"[MASK]", b"?"]

    _, (_, compute, operands) = schedule_of([steps.make("select", is_masked, constant(0), ids)])
    assert operands == (words,)
    found = compute(Column(np.array(given, object)[:, None])).values.ravel().tolist()
    assert found == [0 if word == token else {b"a": 2, b"b": 3}.get(word, 1) for word in given]
