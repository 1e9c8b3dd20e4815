"""Base64 as TensorFlow has it: with the web-safe alphabet, and with or without padding."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode

from tf2rank.errors import InputError

is_valid = re.compile(rb"(?:[\w-]{4})*+(?:[\w-]{3}=?|[\w-]{2}(?:==)?)?").fullmatch


def decoded(text: bytes) -> bytes:
    if not is_valid(text):
        raise InputError(f"the model decodes {text!r:.60} as base64, which it is not; use the alphabet with - and _")
    return urlsafe_b64decode(text + b"==")


def encoded(data: bytes, pad: bool = False) -> bytes:
    return urlsafe_b64encode(data) if pad else urlsafe_b64encode(data).rstrip(b"=")
