"""What the importer knows about a TensorFlow tensor while it evaluates the graph as far as it can."""
