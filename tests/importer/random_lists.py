"""Builds random models of lists, strings and lookups, each in many spellings.

One random generator decides what a model computes, and another how it is written: with ragged, sparse or padded
tensors, and with which of TensorFlow's equivalent functions. All spellings of one meaning give the same answers.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import tensorflow as tf

from tests.importer.harness import Case
from tests.importer.inputs import ragged, rows, sparse
from tests.recorded import serialize

DEPTH = 6  # ids lie below it
WORDS = ["", "a", "b", "red", "Red", "é", "a b", "unseen"]
LENGTHS = ([3, 0, 1, 7, 2, 1], [1, 2, 0, 3, 3, 4])  # of the two lists, in each row
PADDING = {"ids": 0, "weights": 0.0, "words": ""}
DTYPES = {"ids": "int64", "weights": "float32", "words": "string"}


@dataclass(frozen=True)
class Items:
    """A list for each row, whose items have an id, a weight and a word."""

    form: str  # "ragged", "sparse" or "padded"
    columns: dict
    mask: tf.Tensor | None = None  # of padded columns

    def cells(self, name):
        return self.columns[name] if self.form == "padded" else self.columns[name].values

    def like_items(self, cells):
        return cells if self.form == "padded" else self.columns["ids"].with_values(cells)

    def mapped(self, function):
        return replace(self, columns={name: function(column) for name, column in self.columns.items()})


def random_list_case(meaning, spelling, may_count_padding=False):
    """With `may_count_padding`, the model may depend on the batch's longest list, and its spellings may differ."""
    numbers = np.random.default_rng(meaning.randrange(1000))
    features = {}
    for prefix, lengths in zip("ab", LENGTHS, strict=True):
        features[f"{prefix}_ids"] = [numbers.integers(0, DEPTH, n).tolist() for n in lengths]
        features[f"{prefix}_weights"] = [(numbers.integers(-6, 7, n) / 4).tolist() for n in lengths]
        features[f"{prefix}_words"] = [numbers.choice(WORDS, n).tolist() for n in lengths]
    inputs = {"scale": rows(np.float32(numbers.integers(-4, 5, 6) / 2)), "item": rows(numbers.integers(0, DEPTH, 6))}
    inputs["word"] = rows(numbers.choice(WORDS, 6).tolist())
    source = spelling.choice(["ragged", "sparse", "records"])
    if source == "records":
        records = [{name: lists[row] for name, lists in features.items() if lists[row]} for row in range(6)]
        inputs["records"] = rows([serialize(record, None, {}) for record in records])
    else:
        kind = ragged if source == "ragged" else sparse
        inputs |= {name: kind(lists, DTYPES[name[2:]]) for name, lists in features.items()}
    has_query = meaning.random() < 0.3

    def graph(**given):
        form = source
        if source == "records":
            form = spelling.choice(["ragged", "sparse"])
            feature = (
                partial(tf.io.RaggedFeature, row_splits_dtype=tf.int64) if form == "ragged" else tf.io.VarLenFeature
            )
            given |= tf.io.parse_example(given["records"], {name: feature(DTYPES[name[2:]]) for name in features})
        lists = [Items(form, {name: given[f"{prefix}_{name}"] for name in DTYPES}) for prefix in "ab"]
        return _Builder(meaning, spelling, given, may_count_padding).model(*lists)

    query = [name for name in features if name.startswith("a_")] if has_query else []
    return Case(graph, inputs, convert={"query": query}, rtol=1e-4, atol=1e-5)


class _Builder:
    def __init__(self, meaning, spelling, given, may_count_padding):
        self.meaning, self.spelling, self.given = meaning, spelling, given
        self.may_count_padding = may_count_padding
        self.batch = tf.shape(given["scale"], tf.int64)[0]

    def spell(self, *ways):
        return self.spelling.choice(ways)()

    def is_careless(self):
        return self.may_count_padding and self.spelling.random() < 0.25

    def model(self, first, second):
        items = self.meaning.choice([first, second])
        for _ in range(self.meaning.choice([0, 0, 1, 1, 2])):
            step = self.meaning.choice([self.filtered, self.filtered, self.cut, self.joined])
            items = step(self.respelled(items), second)
        pool = self.meaning.choice([self.total, self.total, self.mean, self.greatest, self.bag, self.multi_hot])
        pool = self.meaning.choice([pool, pool, pool, self.first_items, self.joined_words])
        return pool(self.respelled(items))

    # The forms of a list

    def respelled(self, items):
        ways = [lambda: items] * 2 + [lambda: self.as_ragged(items), lambda: self.as_sparse(items)]
        return self.spell(*ways, lambda: self.as_padded(items))

    def as_ragged(self, items):
        if items.form == "padded":
            return Items("ragged", items.mapped(lambda column: tf.ragged.boolean_mask(column, items.mask)).columns)
        if items.form == "sparse":
            rows = items.columns["ids"].indices[:, 0]
            make = tf.RaggedTensor.from_value_rowids
            return Items("ragged", items.mapped(lambda column: make(column.values, rows, self.batch)).columns)
        return items

    def as_sparse(self, items):
        if items.form == "padded":
            places, shape = tf.where(items.mask), tf.shape(items.mask, tf.int64)
            entries = items.mapped(lambda column: tf.SparseTensor(places, tf.gather_nd(column, places), shape))
            return Items("sparse", entries.columns)
        return Items("sparse", items.mapped(tf.RaggedTensor.to_sparse).columns) if items.form == "ragged" else items

    def as_padded(self, items):
        if items.form == "padded":
            return items
        dense = tf.RaggedTensor.to_tensor if items.form == "ragged" else tf.sparse.to_dense
        ids = items.columns["ids"]
        ways = [lambda: dense(ids, -1) >= 0, lambda: dense(ids.with_values(tf.ones_like(ids.values, tf.bool)), False)]
        ways += [lambda: tf.not_equal(dense(ids, -1), -1)]
        ways += [lambda: tf.sequence_mask(ids.row_lengths())] * (items.form == "ragged")
        columns = {name: dense(column, PADDING[name]) for name, column in items.columns.items()}
        return Items("padded", columns, self.spell(*ways))

    def of_row(self, items, name):
        """A row's own value, lined up with its items."""
        value, ids = self.given[name], items.columns["ids"]
        if items.form == "padded":
            return value[:, None]
        return tf.gather(value, ids.indices[:, 0] if items.form == "sparse" else ids.value_rowids())

    # From list to list

    def filtered(self, items, _):
        limit, word = self.meaning.randrange(DEPTH - 1), self.meaning.choice(WORDS)
        keep = self.meaning.choice(
            [
                lambda: self.spell(lambda: items.cells("ids") > limit, lambda: limit + 1 <= items.cells("ids")),
                lambda: items.cells("weights") > 0,
                lambda: tf.not_equal(items.cells("words"), word),
                lambda: tf.not_equal(items.cells("ids"), self.of_row(items, "item")),
            ]
        )()
        if items.form == "padded":
            return replace(items, mask=keep if self.is_careless() else items.mask & keep)
        if items.form == "sparse":
            return items.mapped(lambda column: tf.sparse.retain(column, keep))
        return items.mapped(lambda column: tf.ragged.boolean_mask(column, column.with_values(keep)))

    def cut(self, items, _):
        count = self.meaning.randint(1, 3)
        span = self.meaning.choice([slice(count), slice(-count, None)])
        if items.form == "padded" and self.is_careless():
            return replace(items.mapped(lambda column: column[:, span]), mask=items.mask[:, span])
        return self.as_ragged(items).mapped(lambda column: column[:, span])

    def joined(self, items, other):
        form = self.spelling.choice(["ragged", "sparse", "padded"])
        parts = [getattr(self, f"as_{form}")(each) for each in (items, other)]
        join = (lambda columns, axis: tf.sparse.concat(axis, columns)) if form == "sparse" else tf.concat
        columns = {name: join([part.columns[name] for part in parts], 1) for name in DTYPES}
        return Items(form, columns, tf.concat([part.mask for part in parts], 1) if form == "padded" else None)

    # From an item to a number or a vector

    def table(self, *shape):
        """Its rows differ in size by far, so that one which leaks into another shows."""
        numbers = np.random.default_rng(self.meaning.randrange(1000))
        sizes = 10.0 ** numbers.choice([0, 0, 0, 3], (DEPTH, *[1] * len(shape)))
        return np.float32(numbers.integers(1, 9, (DEPTH, *shape)) * 0.1 * sizes)

    def ids(self, items):
        def looked_up(words):
            known = self.meaning.sample(WORDS[:-1], DEPTH - 1)
            contents = tf.lookup.KeyValueTensorInitializer(known, np.arange(DEPTH - 1))
            if self.meaning.random() < 0.3:
                return tf.lookup.StaticVocabularyTable(contents, 1).lookup(words)
            return tf.lookup.StaticHashTable(contents, DEPTH - 1).lookup(words)

        ids, words = items.cells("ids"), items.cells("words")
        return self.meaning.choice(
            [
                lambda: ids,
                lambda: ids,
                lambda: (ids * 5 + 1) % DEPTH,
                lambda: looked_up(words),
                lambda: looked_up(tf.strings.lower(words)),
                lambda: tf.strings.to_hash_bucket_fast(self.spell(lambda: words + "!", lambda: _shouted(words)), DEPTH),
                lambda: tf.cast(tf.raw_ops.Bucketize(input=items.cells("weights"), boundaries=[-1, 0, 0.5]), "int64"),
            ]
        )()

    def embedded(self, table, ids):
        return self.spell(
            lambda: tf.gather(table, ids),
            lambda: tf.nn.embedding_lookup(tf.constant(table), ids),
            lambda: tf.einsum("...i,ij->...j", tf.one_hot(ids, DEPTH), table),
        )

    def vectors(self, items):
        def column(cells):
            return tf.cast(cells, "float32")[..., None]

        weights = column(items.cells("weights"))
        values = self.meaning.choice(
            [
                lambda: self.embedded(self.table(2), self.ids(items)),
                lambda: self.embedded(self.table(2), self.ids(items)),
                lambda: tf.one_hot(self.ids(items), DEPTH),
                lambda: column(tf.gather(self.table(), self.ids(items))),
                lambda: weights,
                lambda: tf.ones_like(weights),
                lambda: column(tf.equal(items.cells("words"), self.of_row(items, "word"))),
                lambda: column(tf.strings.length(items.cells("words"))),
            ]
        )()
        return self.meaning.choice(
            [
                lambda: values,
                lambda: values,
                lambda: self.spell(lambda: values * tf.abs(weights), lambda: tf.abs(weights) * values),
                lambda: values * column(self.of_row(items, "scale")),
                lambda: values * 3,
                lambda: tf.nn.relu(values - 0.5) + 1,
            ]
        )()

    # From a list to a row's result

    def summed(self, items, values):
        if items.form == "padded":
            mask = items.mask[..., None]
            ones = tf.cast(mask, "float32")
            if self.is_careless():
                return tf.reduce_sum(values, 1)
            return self.spell(
                lambda: tf.reduce_sum(values * ones, 1),
                lambda: tf.reduce_sum(ones * values, -2),
                lambda: tf.reduce_sum(tf.where(mask, values, 0.0), 1),
                lambda: tf.einsum("bl,bld->bd", tf.cast(items.mask, "float32"), values),
                lambda: tf.matmul(ones, values, transpose_a=True)[:, 0],
            )
        ids = items.columns["ids"]
        rows = ids.indices[:, 0] if items.form == "sparse" else ids.value_rowids()
        ways = [lambda: tf.math.unsorted_segment_sum(values, rows, self.batch)]
        if items.form == "ragged":
            lists = ids.with_values(values)
            ways += [lambda: tf.reduce_sum(lists, 1), lambda: tf.reduce_sum(lists.to_tensor(), 1)]
        return self.spell(*ways)

    def count(self, items):
        ways = [lambda: self.summed(items, tf.ones_like(items.cells("ids"), "float32")[..., None])]
        if items.form == "ragged":
            ways += [lambda: tf.cast(items.columns["ids"].row_lengths(), "float32")[:, None]]
        return self.spell(*ways)

    def total(self, items):
        return self.summed(items, self.vectors(items))

    def mean(self, items):
        total, count = self.total(items), self.count(items)
        return self.spell(lambda: tf.math.divide_no_nan(total, count), lambda: total / tf.maximum(count, 1))

    def greatest(self, items):
        """Or 0, if that is greater."""
        values = self.vectors(items)
        if items.form != "padded":
            return tf.maximum(tf.reduce_max(self.as_ragged(items).columns["ids"].with_values(values), 1), 0)
        if self.is_careless():
            return tf.reduce_max(values, 1)
        return tf.maximum(tf.reduce_max(tf.where(items.mask[..., None], values, -np.inf), 1), 0)

    def bag(self, items):
        table, ids, combiner = self.table(2), self.ids(items), self.meaning.choice(["sum", "mean", "sqrtn"])
        weights = tf.abs(items.cells("weights")) + 0.25 if self.meaning.random() < 0.5 else None
        if items.form != "padded" and self.spelling.random() < 0.7:
            lists = items.like_items(ids), None if weights is None else items.like_items(weights)
            return tf.nn.safe_embedding_lookup_sparse(tf.constant(table), *lists, combiner=combiner)
        weights = (tf.ones_like(ids, "float32") if weights is None else weights)[..., None]
        total = self.summed(items, self.embedded(table, ids) * weights)
        if combiner == "sum":
            return total
        size = self.summed(items, weights) if combiner == "mean" else tf.sqrt(self.summed(items, weights * weights))
        return tf.math.divide_no_nan(total, size)

    def multi_hot(self, items):
        ids, table = self.ids(items), self.table(2)
        ways = [lambda: tf.minimum(self.summed(items, tf.one_hot(ids, DEPTH)), 1)]
        ways += [lambda: tf.cast(self.summed(items, tf.one_hot(ids, DEPTH)) > 0, "float32")]
        if items.form == "sparse":
            ways += [lambda: tf.cast(tf.sparse.to_indicator(items.like_items(ids), DEPTH), "float32")]
        if items.form == "ragged":
            options = {"minlength": DEPTH, "maxlength": DEPTH, "axis": -1, "binary_output": True, "dtype": tf.float32}
            ways += [lambda: tf.math.bincount(items.like_items(ids), **options)]
        hot = self.spell(*ways)
        return hot @ table if self.meaning.random() < 0.5 else hot

    def first_items(self, items):
        items = self.as_ragged(items)
        length = self.meaning.randint(1, 4)
        lists = items.like_items(self.meaning.choice([self.ids, self.vectors])(items))
        return self.spell(lambda: lists, lambda: lists[:, :length]).to_tensor(shape=[None, length, *lists.shape[2:]])

    def joined_words(self, items):
        text = tf.strings.reduce_join(self.as_ragged(items).columns["words"], 1, separator=" ")
        return self.meaning.choice([lambda: text, lambda: tf.strings.split(text).row_lengths()])()


def _shouted(words):
    return tf.strings.join([words, "!"])
