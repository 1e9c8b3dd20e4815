"""Why an op has no lowering, and what the user can do about it."""

import re

from tf2rank.importer.stablehlo.terms import Term

RANDOM = "it draws random numbers, so the score is not reproducible. Export the model with dropout and sampling off."

_REASONS = {
    r"vhlo\.rng.*|.*rng_bit_generator|.*threefry2x32.*": RANDOM,
    r"vhlo\.(all_|collective_|cross-replica|reduce_scatter|async_).*|sdy\..*|mhlo\.ragged_all_to_all": (
        "it exchanges data between devices. Export the model for a single one."
    ),
    r"vhlo\.(infeed|outfeed|send|recv)_.*|.*callback.*": (
        "it calls back into Python, whose code is not in the SavedModel. Export the model without that."
    ),
    r"tf\.call_tf_function": (
        "it calls back into TensorFlow. Export the model with call_tf_graph=False, or run that step before the module."
    ),
    r"vhlo\.uniform_.*": "it works on quantised types. Convert the model from before it was quantised.",
    r"(lapack|cusolver|hipsolver|ducc|dynamic_ducc)_.*": (
        "it calls a library of linear algebra on a matrix. Compute its result before the export, and store that."
    ),
    r"complex|real|imag|tuple": "Vespa has no complex numbers. Rewrite this part of the model with real ones.",
    r"vhlo\..*": "this version of the op is unknown. Upgrade tf2rank, or export the model with an older JAX.",
}


def why_unsupported(term: Term) -> str:
    name = term["call_target_name"] if term.name == "custom_call" else term.name
    for pattern, reason in _REASONS.items():
        if re.fullmatch(pattern, name):
            return reason
    return (
        f"it calls {name[:80]!r}, whose code is not in the SavedModel. Export it for the CPU, without custom kernels."
    )
