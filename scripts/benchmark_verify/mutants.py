"""Small faults in a saved package, each one change to one file."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

NUMBER = r"-?\d+\.\d+(?:e-?\d+)?"
SEAMS = (" < 0.0001", " > -1.0")  # of a series near 0, and of a guard on an index: moving them changes nothing
OPERATORS = {
    " + ": " - ",
    " - ": " + ",
    " * ": " + ",
    " / ": " * ",
    " < ": " <= ",
    " <= ": " < ",
    " > ": " >= ",
    " >= ": " > ",
    " == ": " >= ",
    " != ": " > ",
    "max(": "min(",
    "min(": "max(",
    ", sum, ": ", max, ",
    ", avg, ": ", sum, ",
    ", max, ": ", min, ",
    "floor(": "ceil(",
    "relu(": "elu(",
    "sigmoid(": "tanh(",
    "if(!(": "if((",
}
STEPS = {
    "add": "subtract",
    "subtract": "add",
    "less": "less_equal",
    "greater_equal": "greater",
    "equal": "not_equal",
    "not_equal": "equal",
    "logical_and": "logical_or",
    "logical_or": "logical_and",
    "floor_mod": "truncate_mod",
    "floor_div": "truncate_div",
    "maximum": "minimum",
    "lower": "strip",
    "hash_fast": "hash_legacy",
    "head": "tail",
    "tail": "head",
}


@dataclass(frozen=True)
class Mutant:
    kind: str
    path: Path
    what: str
    content: Callable[[], str]  # of the file
    is_in_accessor: bool = False  # only Vespa computes the changed function; Python starts behind it


def mutants_of(folder, random):
    """Every fault that can be planted in the text and the manifest, and some in each constant."""
    manifest = json.loads((folder / "tf2rank.json").read_text(encoding="utf-8"))
    accessors = set(manifest["outline"]["inputs"].values())
    for path in sorted([*folder.rglob("*.profile"), *folder.rglob("*.expression")]):
        yield from in_text(path, accessors, manifest["source"]["max_list_length"], random)
    for path in sorted(folder.glob("constants/*.json")):
        yield from in_constant(path, random)
    yield from in_manifest(folder / "tf2rank.json", manifest["interface"], random)


def nudged(number, random):
    if number == int(number):
        return float(number) + int(random.choice([-1, 1]))
    return float(number * random.choice([0.99, 1.01, 0.9, 1.1]))


def in_text(path, accessors, list_cap, random):
    text = path.read_text(encoding="utf-8")
    functions = [(path.stem, 0, len(text))]
    if path.suffix == ".profile":
        functions = [
            (m[1], *m.span(2)) for m in re.finditer(r"(?s)function (\w+)\(\) \{\s*expression(.*?)\n    \}", text)
        ]
    for name, start, end in functions:

        def found(pattern, start=start, end=end):
            return re.compile(pattern).finditer(text, start, end)

        def mutant(kind, span, new, name=name):
            before, after = text[max(span[0] - 40, 0) : span[0]], text[span[1] : span[1] + 20]
            what = f"{name}: {before}[{text[span[0] : span[1]]} → {new}]{after}"
            return Mutant(
                kind, path, " ".join(what.split()), lambda: text[: span[0]] + new + text[span[1] :], name in accessors
            )

        if name in accessors:
            for match in found(rf"if\(isNan\([^()]*\([^()]*\)\), ({NUMBER}),"):
                yield mutant("default", match.span(1), repr(nudged(float(match[1]), random)))
            for match in found(r":\[(\w+\(\w+\)), (\w+\(\w+\))"):
                yield mutant("binding", (match.start(1), match.end(2)), f"{match[2]}, {match[1]}")
            continue
        for match in found(rf" [<>]=? ({NUMBER})|(?:min|max)\(\w+, ({NUMBER})\)"):
            number = float(match[match.lastindex])
            if match[0] in SEAMS:
                continue
            kind = "list cap" if number == list_cap and "check" in name else "threshold"
            yield mutant(kind, match.span(match.lastindex), repr(nudged(number, random)))
        for match in found(rf"(?<![<>=] )(?<![\w.-])({NUMBER})"):
            if float(match[1]) % 1 and not re.fullmatch(r"\)", text[match.end()] * (len(match[1]) <= 6)):
                yield mutant("weight", match.span(1), repr(nudged(float(match[1]), random)))
        for match in found("|".join(map(re.escape, OPERATORS))):
            yield mutant("operator", match.span(), OPERATORS[match[0]])
        for match in found(rf" in \[(?:{NUMBER}, )*?({NUMBER}, )(?={NUMBER}\])"):
            yield mutant("word", match.span(1), "")
        for match in found(r"\{position:(\d+)\}"):
            yield mutant("list cap", match.span(1), str(int(match[1]) + 1))


def in_constant(path, random):
    stored = json.loads(path.read_text(encoding="utf-8"))
    ((form, cells),) = ((key, value) for key, value in stored.items() if key != "type")

    def mutant(kind, what, changed):
        return Mutant(kind, path, f"{path.stem}: {what}", lambda: json.dumps({**stored, form: changed}))

    for _ in range(4):
        if form == "values":
            values = np.array(cells, float)
            changed, place = values.copy(), int(random.integers(values.size))
            if np.isfinite(changed.flat[place]):
                changed.flat[place] = nudged(changed.flat[place], random)
                yield mutant("weight", f"cell {place}, {values.flat[place]} → {changed.flat[place]}", changed.tolist())
            if values.ndim == 2 and len(values) > 1 and np.isfinite(values).all():
                changed, row = values.copy(), int(random.integers(len(values)))
                changed[row] = values[row - 1]
                yield mutant("table row", f"row {row} is its neighbour's", changed.tolist())
        elif isinstance(cells, dict) and cells:
            labels = list(cells)
            label = labels[place := int(random.integers(len(labels)))]
            others = {key: value for key, value in cells.items() if key != label}
            yield mutant("table row", f"{label!r} is its neighbour's", {**cells, label: cells[labels[place - 1]]})
            yield mutant("word", f"{label!r} is left out", others)
            yield mutant("word", f"{label!r} is misspelt", {**others, label + "1": cells[label]})


def in_manifest(path, interface, random):
    text = path.read_text(encoding="utf-8")

    def mutant(kind, *changes):
        """Each change is the way to an entry of the interface, and its new value."""

        def content():
            manifest = json.loads(text)
            for *way, last, value in changes:
                entry = manifest["interface"]
                for key in way:
                    entry = entry[key]
                entry[last] = value
            return json.dumps(manifest)

        return Mutant(kind, path, "; ".join(" ".join(map(str, change))[:120] for change in changes), content)

    def other(value):
        return value + "1" if isinstance(value, str) else type(value)(nudged(value, random))

    for place, feature in enumerate(interface["features"]):
        if (values := feature.get("default", {}).get("values")) and not isinstance(values[0], dict):
            yield mutant("default", ("features", place, "default", "values", 0, other(values[0])))
    for place, step in enumerate(interface["steps"]):
        at, options = ("steps", place, "options"), step.get("options", {})
        if step["op"] in STEPS:
            yield mutant("encoder step", ("steps", place, "op", STEPS[step["op"]]))
        if step["op"] in ("select", "cross", "join", "append"):
            yield mutant(
                "encoder step", ("steps", place, "operands", [*step["operands"][:-2], *step["operands"][:-3:-1]])
            )
        for name in options.keys() & {"buckets", "hash_key", "max_split", "pad_width"}:
            yield mutant("encoder step", (*at, name, options[name] + 1))
        for name in options.keys() & {"truncate", "replace_global", "preserve_short"}:
            yield mutant("list cap" if name == "truncate" else "encoder step", (*at, name, not options[name]))
        for change in (-1, 1) if "length" in options else ():
            yield mutant("list cap", (*at, "length", options["length"] + change))
        kinds = {"keys": "word", "values": "table row", "default": "default", "boundaries": "threshold"}
        for name in sorted(options.keys() & kinds.keys()):
            is_array = isinstance(options[name], dict)
            values = options[name].get("values", []) if is_array else options[name]
            for cell in random.permutation(len(values))[:3].tolist() if isinstance(values, list) else ():
                if not isinstance(values[cell], dict):
                    way = (*at, name, *["values"] * is_array, cell)
                    yield mutant(
                        "encoder step" if step["op"] == "constant" else kinds[name], (*way, other(values[cell]))
                    )
    fields = interface["fields"]
    for first, second in (
        (a, b) for b in range(len(fields)) for a in range(b) if fields[a]["type"] == fields[b]["type"]
    ):
        yield mutant(
            "binding",
            ("fields", first, "step", fields[second]["step"]),
            ("fields", second, "step", fields[first]["step"]),
        )
