"""HIR → a Program and the encoder's steps. This is the one place that decides where each value is computed.

    assembly → algebra (Vespa), with loops, bags and operations → encoder → fields

Arithmetic stays in Vespa, and a loop becomes a dimension. The encoder does what Vespa cannot: text, hashes, 64-bit
arithmetic and positions in lists. A value that is a table of one string or id needs neither: it is looked up by label.
"""
