"""Strings, 64-bit ids and lists: what the encoder does, what Vespa looks up, and the fields between them.

While ops are lowered, a value that the encoder can compute is a `pending` node that holds the encoder's step. Cells
move through ordinary IR nodes, and `recover` turns the result back into a step when a hash or a lookup needs one. At
the end `expand` replaces the pending nodes that arithmetic still reads by fields and tables.
"""
