"""The TensorFlow importer: a partial evaluator that turns a graph into HIR."""
