"""The columns that the inference ops give for each kind of forest."""

import itertools
from collections.abc import Callable, Sequence

from tf2rank.hir.refusal import Refusal
from tf2rank.importer.tensorflow.forests.engines import Engine
from tf2rank.importer.tensorflow.forests.files import Forest, damaged, too_large
from tf2rank.importer.tensorflow.forests.trees import Tree, total
from tf2rank.ir import build
from tf2rank.ir.nodes import Node
from tf2rank.limits import MAX_FOREST_NODES
from tf2rank.protos import Message

_CLASSIFICATION, _REGRESSION, _RANKING, _CATEGORICAL_UPLIFT, _NUMERICAL_UPLIFT = range(1, 6)

_BINOMIAL, _MULTINOMIAL, _FOCAL, _POISSON = 1, 3, 6, 7
_LOSSES_WITHOUT_ACTIVATION = (2, 4, 5, 8, 9)  # squared and absolute error, and the ranking losses
_POISSON_LIMIT = 19.0


def _class_count(forest: Forest) -> int:
    """The label's category 0 is never predicted."""
    count: int = forest.columns[forest.header.label_col_idx].categorical.number_of_unique_values - 1
    if count < 1:
        raise damaged(forest.label, "its label has no classes")
    repeats = 1 if forest.is_boosted or count == 2 else count
    if count + repeats * sum(map(len, forest.trees)) > MAX_FOREST_NODES:
        raise too_large(forest.label)
    return count


def column_names(forest: Forest) -> list[bytes]:
    if forest.header.task != _CLASSIFICATION:
        return [b""]
    count, label = _class_count(forest), forest.columns[forest.header.label_col_idx].categorical
    if count == 2 and not forest.header.classification_outputs_probabilities:
        return [b"logit"]
    if label.is_already_integerized:
        return [b"%d" % number for number in range(1, count + 1)]
    # Category names need not be UTF-8, which the messages' own map insists on.
    entries = type(label).InternalCategoricalSpecWithoutMap.FromString(label.SerializeToString()).items
    names = {entry.value.index: entry.key for entry in entries}
    return [names.get(number, b"NA(%d)" % number) for number in range(1, count + 1)]


def has_softmax(forest: Forest, engine: Engine) -> bool:
    """Whether the predictions are logits that are still to be normalised."""
    is_multinomial = forest.is_boosted and forest.family_header.loss == _MULTINOMIAL
    return is_multinomial and not (forest.family_header.output_logits and engine.is_fast)


def predictions(forest: Forest, trees: Sequence[Tree], engine: Engine) -> list[Node]:
    if not _CLASSIFICATION <= forest.header.task <= _NUMERICAL_UPLIFT:
        raise Refusal(f"{forest.label} is for a task that the op does not run. Rank, regress or classify.")
    return _boosted(forest, trees, engine) if forest.is_boosted else _averaged(forest, trees)


def leaf_numbers(trees: Sequence[Tree]) -> list[Node]:
    def numbered(tree: Tree) -> Node:
        numbers = itertools.count()
        return total([tree.with_leaves(lambda _: next(numbers))])

    return list(map(numbered, trees))


def _regressed(leaf: Message) -> float:
    return float(leaf.regressor.top_value)


def _boosted(forest: Forest, trees: Sequence[Tree], engine: Engine) -> list[Node]:
    """A forest may ask to be run without its link function. Not every engine heeds that."""
    header = forest.family_header
    count = _class_count(forest) if header.loss == _MULTINOMIAL else 1
    if len(header.initial_predictions) != count:
        raise damaged(forest.label, "its initial predictions do not fit its loss")
    sums = [
        total((tree.with_leaves(_regressed) for tree in trees[column::count]), bias)
        for column, bias in enumerate(header.initial_predictions)
    ]
    if header.loss in (_BINOMIAL, _FOCAL):
        if not forest.header.classification_outputs_probabilities:
            return sums if header.output_logits else [build.call("sigmoid", sums[0])]
        chance = _clamped(sums[0], 0, 1) if header.output_logits and engine.is_fast else build.call("sigmoid", sums[0])
        return [1 - chance, chance]
    if header.loss == _POISSON and header.output_logits and engine.is_quick_scorer:
        return sums
    if header.loss == _POISSON:
        return [build.call("exp", _clamped(sums[0], -_POISSON_LIMIT, _POISSON_LIMIT))]
    if header.loss != _MULTINOMIAL and header.loss not in _LOSSES_WITHOUT_ACTIVATION:
        raise Refusal(f"{forest.label} has a loss that tf2rank does not know. Train it with a built-in one.")
    return sums


def _clamped(value: Node, low: float, high: float) -> Node:
    return build.call("min", build.call("max", value, low), high)


def _averaged(forest: Forest, trees: Sequence[Tree]) -> list[Node]:
    def mean(value_of: Callable[[Message], float]) -> Node:
        try:
            summed = total(tree.with_leaves(value_of) for tree in trees)
        except (IndexError, ZeroDivisionError):
            raise damaged(forest.label, "a leaf lacks its value") from None
        return summed / len(trees) if len(trees) > 1 else summed

    def chance_of(category: int) -> Node:
        if forest.family_header.winner_take_all_inference:
            return mean(lambda leaf: leaf.classifier.top_value == category)
        return mean(lambda leaf: leaf.classifier.distribution.counts[category] / leaf.classifier.distribution.sum)

    def effect_of(treatment: int) -> Node:
        return mean(lambda leaf: leaf.uplift.treatment_effect[treatment])

    task = forest.header.task
    if task == _CLASSIFICATION and _class_count(forest) == 2:
        chance = chance_of(2)
        return [1 - chance, chance]
    if task == _CLASSIFICATION:
        return [chance_of(category) for category in range(1, _class_count(forest) + 1)]
    if task in (_CATEGORICAL_UPLIFT, _NUMERICAL_UPLIFT):
        return list(map(effect_of, range(_class_count(forest) - 1 if task == _CATEGORICAL_UPLIFT else 1)))
    return [mean(_regressed)]
