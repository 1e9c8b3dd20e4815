"""Machine code by way of LLVM: writing it, loading it, and routines that are written in Python."""
