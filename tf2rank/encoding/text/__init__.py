"""TensorFlow Text's normalisers and tokenizers, as functions of one string."""
