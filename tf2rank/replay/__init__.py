"""Hits that Vespa has logged, as inputs of the model that ranked them.

datafiles → columns by rank feature → bindings → the model's fields → features, where the fields hold them whole
"""

from tf2rank.replay.reader import HitReader, NotLogged
from tf2rank.replay.rows import HitRows

__all__ = ["HitReader", "HitRows", "NotLogged"]
