"""Each runtime as a function from the signature's inputs to its outputs, and a fair way to time them."""

import math
import subprocess
import sys
import time
from functools import cache

import numpy as np

import tf2rank

ROUNDS = 30
SECONDS_PER_ROUND = 0.001


def package(case, scratch):
    """Converted and saved, so that what is timed is what a service would load."""
    folder = scratch / case.folder.name
    if not folder.exists():
        tf2rank.convert(case.saved, **case.options).save(folder)
    return folder


def onnx_runtime(case, scratch):
    import onnxruntime

    exported = scratch / f"{case.folder.name}.onnx"
    command = [sys.executable, "-m", "tf2onnx.convert", "--saved-model", case.saved, "--opset", "18"]
    subprocess.run([*command, "--output", exported], check=True, capture_output=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(exported, options, providers=["CPUExecutionProvider"])


@cache
def tensorflow():
    import tensorflow as tf

    tf.get_logger().setLevel("ERROR")
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    return tf


class TensorFlow:
    """Its inputs are made tensors beforehand and its outputs stay tensors, which is in its favour."""

    def __init__(self, case):
        self._loaded = tensorflow().saved_model.load(str(case.saved), tags=case.options.get("tags"))
        self.signature = self._loaded.signatures[case.options.get("signature", "serving_default")]

    def tensors(self, inputs):
        specs = self.signature.structured_input_signature[1]
        return {name: tensorflow().constant(value, specs[name].dtype) for name, value in inputs.items()}

    def __call__(self, tensors):
        return self.signature(**tensors)


def require_agreement(name, ours, theirs, tolerance=1e-4):
    theirs = np.asarray(theirs)
    if theirs.dtype.kind == "f":
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        agree = ours.shape == theirs.shape and np.allclose(ours, theirs, tolerance, tolerance * scale, equal_nan=True)
    else:
        agree = np.array_equal(ours, theirs)
    if not agree:
        raise SystemExit(f"{name}: the scores differ, so their times mean nothing")


def microseconds(contestants, rounds=ROUNDS):
    """For each (function, list of argument tuples): the mean time of a call in its best round.

    The contestants take turns, so that a busy spell of the machine falls on all of them. A round counts as its
    CPU time, or as its wall time if that is less, so that nobody is charged for threads that spin.
    """

    def one_round(function, calls):
        start, cpu_start = time.perf_counter(), time.process_time()
        for arguments in calls:
            function(*arguments)
        return min(time.perf_counter() - start, time.process_time() - cpu_start) / len(calls)

    sized = []
    for function, calls in contestants:
        one_round(function, calls)  # compiles, and warms the caches
        sized.append((function, calls * math.ceil(SECONDS_PER_ROUND / one_round(function, calls) / len(calls))))
    times = [[one_round(function, calls) for function, calls in sized] for _ in range(rounds)]
    return (np.min(times, axis=0) * 1e6).tolist()
