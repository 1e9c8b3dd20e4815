"""Bounds on what a file may ask for, so that a few hostile bytes cannot exhaust time or memory."""

# Cells in a tensor that is declared or computed, as opposed to stored byte for byte in a file.
MAX_COMPUTED_CELLS = 1 << 26

# In one matrix product, for one row. A transformer's largest, over 512 tokens, has about 2^31.
MAX_MULTIPLY_ADDS = 1 << 34

# All constants that one conversion computes, and how much more each byte that the model stores allows.
MAX_COMPUTED_BYTES = 1 << 30
COMPUTED_PER_STORED_BYTE = 16

# The nodes that writing out calls and loops adds to a graph.
MAX_INLINED_NODES = 200_000

# Steps in searching a graph: for the variables that its restore op assigns, or for a tensor by name.
MAX_VISITED_NODES = 2_000_000

# A decision forest: its nodes as they are written out, and one file of them once it is decompressed.
MAX_FOREST_NODES = 10_000_000
MAX_FOREST_BYTES = 1 << 30

MAX_CALL_DEPTH = 200

# In a StableHLO module: regions and calls within each other, and attributes within attributes.
MAX_MODULE_NESTING = 64

# The ops that writing out calls and loops adds to such a module. Most only work out shapes.
MAX_TRACED_OPS = 500_000

# Turns of all loops together, and the turns of one loop that only some inputs take.
MAX_LOOP_ITERATIONS = 4_000
MAX_UNCERTAIN_ITERATIONS = 256
MAX_LIST_ITEMS = 10_000

# Indexed dimensions of one tensor, with the generate indexes that it reads. NumPy broadcasts at most 32 axes.
MAX_DIMENSIONS = 30

# Brackets within brackets in a ranking expression, and lambdas within lambdas.
MAX_EXPRESSION_DEPTH = 2_000
MAX_LAMBDA_DEPTH = 16

# In a data file: one line, record or JSON value, and what is read from one array at once.
MAX_ROW_BYTES = 1 << 27
MAX_CHUNK_BYTES = 1 << 30

# All the tensors that one of Vespa's search threads computes for a query and a document.
MAX_TEMPORARY_BYTES = 1 << 29

# The items that Vespa reads from a list, where it needs a cap: see docs/features.md. An option raises it.
DEFAULT_MAX_LIST_LENGTH = 16
