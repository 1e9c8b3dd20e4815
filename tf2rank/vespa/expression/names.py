"""Names that Vespa accepts, made from TensorFlow's, which may be any text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

LONGEST = 60  # characters taken from one TensorFlow name; some names become file names

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_WRAPPER = re.compile(
    r"((Stateful)?PartitionedCall|ReadVariableOp|while|cond|part)(_\d+)?|\.ATTRIBUTES|VARIABLE_VALUE|"
)

# Scopes of a whole model, and those that ops and TensorFlow's helper functions open. They say less than any other.
_PLUMBING = re.compile(
    r"(functional|sequential|model|batchnorm|bincount|einsum|moments|embedding_lookup(_sparse)?|weighted_sum|"
    r"[A-Z][a-z]+([A-Z][A-Za-z0-9]*)+|Tensordot|None_Lookup)(_\d+)*"
)

_RESERVED_FIELDS = (
    "attribute case constant documentid else false host if index index_url matchfeatures position rankfeatures "
    "relevancy sddocname select_input split_foreach summary summaryfeatures switch tokenize true unpack_bits"
)
_BUILT_IN = (
    "abs acos argmax argmin asin atan atan2 avg bfloat16 bit case ceil cell_cast cell_order concat constant cos cosh "
    "cosine_similarity count default diag double elu erf euclidean_distance exp expand f fabs false filter_subspaces "
    "expression float floor fmod function hamming if in "
    "inline int8 isNan join l1_normalize l2_normalize ldexp log log10 map "
    "map_subspaces matmul max median merge min pow prod random range reduce relu rename round sigmoid sign sin sinh "
    "softmax sqrt square sum switch tan tanh tensor top true unpack_bits xw_plus_b"
)
RESERVED_FIELDS = frozenset(_RESERVED_FIELDS.split())
BUILT_IN = frozenset(_BUILT_IN.split())


def is_identifier(name: str) -> bool:
    return _IDENTIFIER.fullmatch(name) is not None


def word(text: str) -> str:
    """The text's letters and digits, with one underscore for each run of anything else. It may be empty."""
    unaccented = "".join(part for part in unicodedata.normalize("NFKD", text) if not unicodedata.combining(part))
    return re.sub(r"[^A-Za-z0-9]+", "_", unaccented).strip("_")[:LONGEST].rstrip("_")


class Namer:
    """Hands out names that differ from each other in more than case, as fields and some file systems need."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.lower() for name in taken}
        self._counts: dict[str, int] = {}

    def unique(self, wanted: str) -> str:
        name = wanted
        while name.lower() in self._taken:
            count = self._counts[wanted] = self._counts.get(wanted, 1) + 1
            name = f"{wanted}_{count}"
        self._taken.add(name.lower())
        return name


def field_names(wanted: Collection[str], taken: Collection[str] = ()) -> dict[str, str]:
    """A legal name for each. Those that are legal already choose first, so that they stay as they are."""
    namer = Namer(taken)
    legal = {name: _legal_field(name) for name in wanted}
    chosen = {name: namer.unique(legal[name]) for name in sorted(wanted, key=lambda name: legal[name] != name)}
    return {name: chosen[name] for name in wanted}


def _legal_field(wanted: str) -> str:
    name = wanted if is_identifier(wanted) else word(wanted) or "input"
    if name[0].isdigit():
        return f"input_{name}"
    return f"{name}_input" if name.lower() in RESERVED_FIELDS else name


@lru_cache(maxsize=4096)
def _path(origin: str) -> tuple[str, str]:
    """The layer of a TensorFlow node, with the iteration if it is in a loop, and the node's own name."""
    *scopes, last = [part for part in re.sub(r":\d+$", "", origin).split("/") if not _WRAPPER.fullmatch(part)] or [""]
    iterations = [f"t{scope}" for scope in scopes if scope.isdigit()]
    named = list(dict.fromkeys(scope for scope in scopes if not scope.isdigit()))
    telling = [scope for scope in named if not _PLUMBING.fullmatch(scope)] or named[-1:]
    return "/".join([*telling[-2:], *iterations]), last


def layer_of(origin: str) -> str:
    return _path(origin)[0]


def function_stem(origin: str) -> str:
    """What to call a value after the node that it came from: its layer, or failing that its op."""
    layer, node = _path(origin)
    return word(layer or node).lower() or "value"


def constant_stem(origin: str) -> str:
    layer, variable = _path(origin)
    return word(f"{layer}_{variable}").lower() or "constant"


def numbered(stems: Sequence[str], marker: str, last_is_bare: bool) -> list[str]:
    """Tell equal stems apart. A plain number would not do: dense_2 is another layer, not the second step of dense."""
    totals, counts = Counter(stems), Counter[str]()
    names = []
    for stem in stems:
        counts[stem] += 1
        is_bare = totals[stem] == (counts[stem] if last_is_bare else 1)
        names.append(stem if is_bare else f"{stem}_{marker}{counts[stem]}")
    return names
