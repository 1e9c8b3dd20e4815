"""Why an op has no lowering, and what the user can do about it."""

import re

_CUT = "cut the graph behind it with --input NODE:0, so that its result becomes an input"

# Ops that have no meaning inside a ranking expression.
_MEANINGLESS = {
    r"Collective.*|Nccl.*|CrossReplicaSum|AllToAll|Horovod.*": "exchanges data between devices",
    r"(_?(Host)?|Xla)(Send|Recv).*": "exchanges data between devices",
    r".*(TPU|Tpu).*|XlaSparse.*|Infeed.*|Outfeed.*": "runs on a TPU; export the model for the CPU",
    r"CudnnRNN.*": "runs cuDNN on weights in a layout of its own; export the model for the CPU",
    r"TRTEngineOp.*|.*TRTResource.*": "runs a TensorRT engine; convert the model from before TensorRT optimised it",
    r"XlaLaunch.*": "runs a compiled XLA module; export the model as TensorFlow ops",
    r".*Dataset.*|.*Iterator.*|.*Queue.*": "reads from a dataset or queue",
    r"(Read|Write)File|MatchingFiles|.*Reader.*|RecordInput": "reads or writes files",
    r"Save(V2|Slices)?|Restore(V2|Slice)?": "reads or writes files",
    r"(De|En)code(Png|Gif|Bmp|WebP|Image|Wav)|.*Jpeg.*|Audio.*|Mfcc": "decodes images or audio",
    r"(Eager)?PyFunc(Stateless)?": "calls back into Python, whose code is not in the SavedModel",
}

RANDOM = "it draws random numbers, so the score is not reproducible. Export the model with training=False."
STATEFUL = "it changes the model's state, so a score depends on earlier calls. Export a signature that only reads."


def why_unsupported(op_type: str) -> str:
    for pattern, what in _MEANINGLESS.items():
        if re.fullmatch(pattern, op_type):
            return f"it has no meaning in ranking: it {what}. Export the model without it, or {_CUT}."
    if re.search(r"Random|Multinomial|TruncatedNormal|CandidateSampler|^Rng|^Stateful(Uniform|Standard)", op_type):
        return RANDOM
    return (
        "tf2rank has no lowering for this op. Write one and pass it with --plugin FILE.py (see docs/custom-ops.md), "
        f"or {_CUT}."
    )
