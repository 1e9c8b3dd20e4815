"""Vespa's own rank features: their names, the fields that they read, and their types."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from tf2rank.ir.types import CELL_TYPES, SCALAR, CellType, TensorType, parse_type, tensor_type
from tf2rank.vespa.schema.spelling import did_you_mean


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


OF_TEXT = _names(
    "bm25 elementCompleteness elementSimilarity fieldLength fieldMatch fieldTermMatch matchCount matches "
    "nativeFieldMatch nativeProximity nativeRank termDistance textSimilarity"
)
_OF_A_FIELD = OF_TEXT | _names(
    "age attribute attributeMatch averageFieldLength closeness closest distance distanceToPath dotProduct "
    "euclideanDistance flowCompleteness freshness great_circle_distance jaroWinklerDistance nativeAttributeMatch "
    "nativeDotProduct proximity queryCompleteness rawScore reverseProximity subqueries termEditDistance termFieldMd"
)
WITHOUT_ARGUMENTS = _names(
    "firstPhase firstPhaseMax firstPhaseRank globalSequence nativeAttributeMatch nativeFieldMatch nativeProximity "
    "nativeRank now num_docs_indexed queryTermCount random randomNormal randomNormalStable secondPhase"
)
_OF_THE_QUERY = _names("foreach itemRawScore query term termInfo value")
_OF_MODELS = _names("constant lightgbm onnx onnxModel xgboost")
_OF_TOKENS = _names("customTokenInputIds tokenAttentionMask tokenInputIds tokenTypeIds")
_FROM_LABELS = _names("tensorFromLabels tensorFromLabelsWithOffset tensorFromStructs tensorFromWeightedSet")
_OTHERS = _names("bm25_for_labels elementwise fieldInfo queryTermDocumentFrequency")
NAMES = _OF_A_FIELD | WITHOUT_ARGUMENTS | _OF_THE_QUERY | _OF_MODELS | _OF_TOKENS | _FROM_LABELS | _OTHERS

# As Vespa's blueprints describe them. Features that are not here, or whose outputs can be configured, go unchecked.
_OUTPUTS = {
    **dict.fromkeys(_names("age averageFieldLength fieldLength matchCount matches now queryTermCount"), _names("out")),
    **dict.fromkeys(
        _names("bm25 firstPhase nativeAttributeMatch nativeFieldMatch nativeProximity nativeRank secondPhase"),
        _names("score"),
    ),
    **dict.fromkeys(("closeness", "freshness"), _names("logscale out")),
    **dict.fromkeys(("proximity", "reverseProximity"), _names("out posA posB")),
    "attribute": _names("contains count value weight"),
    "attributeMatch": _names(
        "averageWeight completeness fieldCompleteness importance matches maxWeight normalizedWeight "
        "normalizedWeightedWeight queryCompleteness significance totalWeight weight"
    ),
    "distance": _names("index km latitude longitude out"),
    "distanceToPath": _names("distance product traveled"),
    "elementCompleteness": _names("completeness elementWeight fieldCompleteness queryCompleteness"),
    "fieldMatch": _names(
        "absoluteOccurrence absoluteProximity completeness degradedMatches earliness fieldCompleteness gapLength gaps "
        "head importance longestSequence longestSequenceRatio matches occurrence orderness outOfOrder proximity "
        "queryCompleteness relatedness score segmentDistance segmentProximity segments significance "
        "significantOccurrence tail unweightedProximity weight weightedAbsoluteOccurrence weightedOccurrence"
    ),
    "fieldTermMatch": _names("exactness firstPosition lastPosition occurrences weight"),
    "queryCompleteness": _names("hit miss"),
    "random": _names("match out"),
    "term": _names("connectedness significance weight"),
    "termDistance": _names("forward forwardTermPosition reverse reverseTermPosition"),
    "termEditDistance": _names("del ins out sub"),
    "textSimilarity": _names("fieldCoverage order proximity queryCoverage score"),
}

_FEATURE = re.compile(r"([A-Za-z_]\w*)(?:\((.*)\))?((?:\.\w+)*)", re.ASCII | re.DOTALL)
_SEPARATOR = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[][(){},]""")


class RankFeature(NamedTuple):
    """A reference, taken apart: `name(arguments).output`. It may also be to a function."""

    name: str
    arguments: tuple[str, ...] = ()
    output: str = ""

    @staticmethod
    def of(reference: str) -> "RankFeature":
        parts = _FEATURE.fullmatch(reference)
        if parts is None:
            return RankFeature(reference)
        return RankFeature(parts[1], tuple(split_at_commas(parts[2] or "")), parts[3])

    @property
    def called(self) -> str:
        """The name of the function, if it is a call of one."""
        return self.arguments[0] if self.name == "rankingExpression" and self.arguments else self.name

    @property
    def output_problem(self) -> str | None:
        known = _OUTPUTS.get(self.name) if self.is_vespas else None
        if known is None or not self.output or self.output[1:] in known:
            return None
        hint = did_you_mean(self.output[1:], known) or f" (it has {', '.join(sorted(known))})"
        return f"{self.name} has no output {self.output[1:]} that tf2rank knows{hint}, so Vespa may refuse it"

    @property
    def is_vespas(self) -> bool:
        return self.name in (NAMES if self.arguments else WITHOUT_ARGUMENTS)

    @property
    def needs_nothing(self) -> bool:
        """It works in any application."""
        return self.is_vespas and self.field is None and self.name not in _OF_MODELS | _OF_TOKENS

    @property
    def field(self) -> str | None:
        """The document field that it reads."""
        if not self.arguments:
            return None
        first = self.arguments[0]
        if self.name in _FROM_LABELS or self.name == "elementwise":
            return RankFeature.of(first).field
        if self.name in ("closeness", "distance") and len(self.arguments) == 2:
            return self.arguments[1] if first == "field" else None
        return re.split(r"[.{]", first.strip("\"'"))[0] if self.name in _OF_A_FIELD else None


def split_at_commas(text: str) -> list[str]:
    """Those that are outside brackets and quotes."""
    items, depth, start = [], 0, 0
    for token in _SEPARATOR.finditer(text):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if token[0] == "," and not depth:
            items.append(text[start : token.start()].strip())
            start = token.end()
    return [*items, text[start:].strip()] if text[start:].strip() else items


def type_of(reference: str, declared: Mapping[str, str]) -> TensorType | None:
    """None where it takes a declaration that is not among the `declared`, or is nothing of Vespa's."""
    if reference in declared:
        return parse_type(declared[reference]) if declared[reference].startswith("tensor") else SCALAR
    feature = RankFeature.of(reference)
    name, arguments = feature.name, feature.arguments
    cell: CellType = next((cell for cell in CELL_TYPES if cell in arguments[2:]), "double")
    if not feature.is_vespas or name in ("constant", "onnx", "onnxModel", "query"):
        return None
    if name == "attribute":
        return SCALAR if feature.output or len(arguments) > 1 else None
    if name == "closest":
        searched = type_of(f"attribute({arguments[0]})", declared)
        return searched and searched.without(searched.indexed)
    if name in _OF_TOKENS and (length := arguments[2 if name.startswith("custom") else 0 :][:1]):
        return tensor_type("float", {"d0": 1, "d1": int(length[0])}) if length[0].isdecimal() else None
    if name == "tensorFromLabelsWithOffset":
        return tensor_type("float", dict.fromkeys(arguments[1:]))
    if name == "tensorFromStructs":
        return tensor_type(cell, dict.fromkeys(arguments[1:-2]))
    if name in _FROM_LABELS or name == "elementwise":
        dimension = arguments[1:2] or RankFeature.of(arguments[0]).arguments[:1]
        return tensor_type(cell, dict.fromkeys(dimension))
    return SCALAR
