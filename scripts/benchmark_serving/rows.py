"""Rows for a model of the corpus that are all different, drawn from its recorded ones."""

import numpy as np

from tests.recorded import read_json, serialize


def distinct_inputs(case, interface, count, seed):
    """Each feature comes from a recorded row of its own that has as many values, and fractions are moved a little.

    A row that would still repeat has a number added to one string. A listwise model gets `count` lists.
    """
    random, inputs = np.random.default_rng(seed), case.inputs
    records = read_json(case.folder / "examples.json") if (case.folder / "examples.json").exists() else None
    axes = {given.name: given.shape.index("batch") for given in interface.inputs if "batch" in given.shape}
    for name, axis in axes.items():
        if records and name == records["input"]:
            inputs[name] = _records(records, count, random)
        elif name in inputs:
            inputs[name] = _moved(
                inputs[name].take(random.integers(inputs[name].shape[axis], size=count), axis), random
            )
    read = [f.name for f in interface.features if f.dtype == "string" and axes.get(f.name) == 0]
    if read and not records:
        strings, seen = inputs[read[-1]].reshape(count, -1), set()
        for row in range(count):
            key = repr(
                [inputs[f.name].take([row], axes[f.name]).tolist() for f in interface.features if f.name in axes]
            )
            if key in seen:
                strings[row, 0] += b" %d" % row
            seen.add(key)
    return inputs


def _moved(values, random):
    if values.dtype == object:  # new objects, so that none has its hash cached or is in the processor's cache
        return np.frompyfunc(lambda text: bytes(bytearray(text)), 1, 1)(values)
    if values.dtype.kind != "f" or (values == values.round()).all():
        return values
    return (values * random.uniform(0.99, 1, values.shape)).astype(values.dtype)


def _records(recorded, count, random):
    rows, kind, types = recorded["rows"], recorded.get("proto"), recorded.get("types", {})

    def mixed(examples):
        names = examples[random.integers(len(examples))]
        others = {name: examples[random.integers(len(examples))].get(name, ()) for name in names}
        drawn = {name: others[name] if len(others[name]) == len(own) else own for name, own in names.items()}
        return {name: [_moved_value(value, name) for value in values] for name, values in drawn.items()}

    def _moved_value(value, name):
        return value * random.uniform(0.99, 1) if isinstance(value, float) or types.get(name) == "float" else value

    def draw():
        if kind not in ("ExampleListWithContext", "SequenceExample"):
            return mixed(rows)
        row = rows[random.integers(len(rows))] | {"context": mixed([row["context"] for row in rows])}
        return row | {"examples": [mixed(row["examples"]) for _ in row["examples"]]} if "examples" in row else row

    return np.array([serialize(draw(), kind, types) for _ in range(count)], object)
