"""The high-level IR: what a model computes, with TensorFlow's dtypes, and with lists as loops over positions.

    nodes → intervals, scalars → sizes → proofs → rewriting → indexing, monoids → folds → items → axes → builders/

Dense algebra is written with the nodes of `ir`; `nodes` adds the typed ones. Nothing here knows where a value will be
computed. docs/architecture.md traces a model through it.
"""
