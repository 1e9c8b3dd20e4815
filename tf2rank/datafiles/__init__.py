"""Users' data files, read in chunks as a model's features.

parts → source → one reader for each format → blocks of raw cells → names, columns or cells → chunks
"""

from tf2rank.datafiles.chunks import Chunk
from tf2rank.datafiles.csv_writer import CsvWriter
from tf2rank.datafiles.formats import read_rows
from tf2rank.datafiles.logs import Log, Wanted
from tf2rank.datafiles.parts import Paths

__all__ = ["Chunk", "CsvWriter", "Log", "Paths", "Wanted", "read_rows"]
