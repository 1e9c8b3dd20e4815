"""Records as features: in machine code where that is allowed and they are as usual, and else by protobuf."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tf2rank.encoding import base64
from tf2rank.encoding.arrays import as_array
from tf2rank.encoding.column import OBJECT, each
from tf2rank.encoding.interface import Feature, SignatureInput
from tf2rank.encoding.records.compiled import CompiledParser
from tf2rank.encoding.records.layout import Parsed
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array

if TYPE_CHECKING:
    from tf2rank.encoding.records.parser import Parser


class RecordReader:
    def __init__(self, given: SignatureInput, features: Sequence[Feature], listwise: bool, compiled: bool) -> None:
        self._given, self._features, self._listwise = given, features, listwise
        is_nested = given.nested_keys or any(feature.is_nested for feature in features)
        self._compiled = CompiledParser(given, features, listwise) if compiled and not is_nested else None

    @cached_property
    def _general(self) -> Parser:
        from tf2rank.encoding.records.parser import Parser

        return Parser(self._given, self._features, self._listwise)

    def parse(self, records: Array, padded: bool = False) -> Parsed:
        """The records are a caller's array with one axis. For `padded`, see `Parser.parse`."""
        if self._given.base64:
            records = each(base64.decoded, as_array(records, "string", self._given.name), OBJECT)
        if self._compiled and (parsed := self._compiled.parse(np.ascontiguousarray(records), padded)):
            return parsed
        strings = as_array(records, "string", self._given.name)
        if strings.shape != records.shape:
            raise InputError(f"{self._given.name!r} takes one record for each row, not a list of them")
        return self._general.parse(strings.tolist(), padded)
