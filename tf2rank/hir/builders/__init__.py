"""NumPy-like operations on the importer's values. The ops are written with these."""
