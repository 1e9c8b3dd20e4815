"""TensorFlow as the judge: it parses the graph, restores the weights and computes the answers by itself."""

from tf2rank.agreement.tensorflow_engine.runner import CannotRun, Mode, Raises, Runner

__all__ = ["CannotRun", "Mode", "Raises", "Runner"]
