"""Splitting an expression into tokens, and reading them one by one."""

import itertools
import re
import struct

from tf2rank.errors import ExpressionError

_NUMBER = r"[0-9]+(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?[fFdD]?|[eE][-+]?[0-9]+[fFdD]?)?"
_TOKEN = re.compile(
    rf"""\s*+(?:\#[^\r\n]*+\s*+)*+
    ( [(),] | (?>{_NUMBER})(?![\w@$]) | [\w@][\w@$]*+ | [<>=!~]= | && | \|\|
    | "(?:[^"\\]++|\\.)*+"? | '(?:[^'\\]++|\\.)*+'? | \S | \Z )""",
    re.VERBOSE | re.DOTALL,
)
_STRING = re.compile(r"""(["'])((?:(?!\1)[^\\]|\\.)*+)\1""", re.DOTALL)
_ESCAPE = re.compile(rb"\\(x[0-9A-Fa-f]{2}|.)", re.DOTALL)
_LABEL_ESCAPE = re.compile(rb"\\(u[0-9A-Fa-f]{4}|x[0-9A-Fa-f]{2}|.)", re.DOTALL)  # deployment decodes \u here only
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_ESCAPED = {b'"': b'"', b"'": b"'", b"\\": b"\\", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t"}

END = ""
is_number = re.compile(_NUMBER).fullmatch
is_word = re.compile(r"[\w@][\w@$]*").fullmatch


def is_name(token: str) -> bool:
    return bool(is_word(token)) and not is_number(token)


def is_string(token: str) -> bool:
    return token.startswith(("'", '"'))


def number_of(token: str) -> float:
    return float(token.rstrip("fFdD"))


def string_of(token: str, escapes: re.Pattern[bytes] = _ESCAPE) -> bytes:
    def unescape(escape: re.Match[bytes]) -> bytes:
        if len(escape[1]) == 5:
            return chr(int(escape[1][1:], 16)).encode("utf-8", "surrogatepass")
        if len(escape[1]) == 3:
            return bytes([int(escape[1][1:], 16)])
        if escape[1] not in _ESCAPED:
            raise ExpressionError(r"a string has an escape that Vespa lacks; it knows \" \' \\ \f \n \r \t and \xHH")
        return _ESCAPED[escape[1]]

    quoted = _STRING.fullmatch(token)
    if not quoted:
        raise ExpressionError("a string has no closing quote")
    return escapes.sub(unescape, quoted[2].encode("utf-8", "surrogatepass"))


def hash_of(string: bytes) -> float:
    """The number that a string is in an expression: the bits of its hash, kept clear of infinity and NaN."""
    import xxhash

    bits = xxhash.xxh3_64_intdigest(string)
    if bits >> 52 & 0x7FF == 0x7FF:
        bits &= ~(1 << 52)
    value: float = struct.unpack("<d", struct.pack("<Q", bits))[0]
    return value


def describe(token: str) -> str:
    return repr(token[:40]) if token else "the end of the expression"


class Tokens:
    def __init__(self, text: str) -> None:
        self.text = text
        self.texts: list[str] = [*_TOKEN.findall(text), END, END, END]  # so that looking ahead is safe
        self.position = 0

    def peek(self, ahead: int = 0) -> str:
        return self.texts[self.position + ahead]

    def take(self) -> str:
        self.position += 1
        return self.texts[self.position - 1]

    def skip(self, token: str) -> bool:
        """Take the next token if it is this one."""
        if self.texts[self.position] != token:
            return False
        self.position += 1
        return True

    def expect(self, token: str) -> None:
        self.position += 1
        if self.texts[self.position - 1] != token:
            raise self.unexpected(describe(token))

    def unexpected(self, wanted: str) -> ExpressionError:
        """The error for the token last taken."""
        return ExpressionError(f"expected {wanted} but found {describe(self.texts[self.position - 1])}")

    def name(self) -> str:
        if not is_word(self.take()):
            raise self.unexpected("a name")
        return self.peek(-1)

    def one_of(self, choices: tuple[str, ...]) -> str:
        if self.take() not in choices:
            raise self.unexpected(f"one of {', '.join(choices)}")
        return self.peek(-1)

    def further_names(self, *first: str) -> list[str]:
        """Names that each follow a comma."""
        names = list(first)
        while self.skip(","):
            names.append(self.name())
        if len(set(names)) < len(names):
            raise ExpressionError("a name is listed twice")
        return names

    def names(self) -> list[str]:
        """One name, or a list of them in parentheses."""
        if not self.skip("("):
            return [self.name()]
        names = self.further_names(self.name())
        self.expect(")")
        return names

    def label(self) -> str:
        token = self.take()
        if token == "-" and is_number(self.peek()):
            token += self.take()
        if not is_string(token):
            if _INTEGER.fullmatch(token):
                return str(int(token))  # deployment reads 01 as 1
            if is_word(token) or is_number(token.removeprefix("-")):
                return token
            raise self.unexpected("a label")
        try:
            label = string_of(token, _LABEL_ESCAPE).decode("utf-8", "surrogatepass")
            label = label.encode("utf-16", "surrogatepass").decode("utf-16")  # joins escaped surrogate pairs
        except UnicodeError:
            raise ExpressionError("a label is not UTF-8") from None
        if not label:
            raise ExpressionError("a label in an expression cannot be empty")
        return label

    def reference(self, name: str) -> str:
        """The canonical text of the feature or function whose first token was just taken."""
        if name == "$":
            return f"query({self.name()})"
        start = self.position
        depth = int(self.skip("("))
        while depth:
            token = self.take()
            if token == END:
                raise self.unexpected("')'")
            depth += (token == "(") - (token == ")")
        arguments = "".join(self.texts[start : self.position])
        output = ""
        while self.peek() == "." and (is_word(self.peek(1)) or is_number(self.peek(1))):
            output += self.take() + self.take()
        if name == "rankingExpression" and arguments and not output:
            return arguments[1:-1]
        return name + ("" if arguments == "()" else arguments) + output

    def location(self) -> str:
        """Where the token last taken stands. Offsets are found only now, since keeping them slows every parse."""
        match = next(itertools.islice(_TOKEN.finditer(self.text), max(self.position - 1, 0), None), None)
        offset = match.start(1) if match else len(self.text)
        line, column = self.text.count("\n", 0, offset) + 1, offset - self.text.rfind("\n", 0, offset)
        return f"line {line}, column {column}, near {self.text[max(offset - 30, 0) : offset + 20]!r}"
