"""The stack that each of Vespa's Java servers gives a thread. Both recurse on the nesting of a model's expressions."""

import os
import re
from pathlib import Path

from tf2rank.vespa.package.depth import CONFIG_SERVER_OPTIONS, larger_stack

_CONFIG_SERVER, _CONTAINER = "config server", "container"
_DEFAULTS = {_CONFIG_SERVER: 1 << 20, _CONTAINER: 512 << 10}  # the JVM's own on x86-64, and that of qr-start.def
_OPTION = re.compile(r"-(Xss|XX:ThreadStackSize=)([0-9]{1,10})([kmg]?)\b", re.IGNORECASE)
_JVM_ELEMENT = re.compile(r"<!--.*?-->|(<jvm\b[^>]*>)", re.DOTALL)


def stack_sizes(application: Path) -> dict[str, int]:
    """In bytes, by server: its default, unless it is raised in the way that Vespa reads."""
    services = application / "services.xml"
    elements = _JVM_ELEMENT.findall(services.read_text(errors="replace")) if services.is_file() else []
    options = {_CONFIG_SERVER: os.environ.get(CONFIG_SERVER_OPTIONS, ""), _CONTAINER: " ".join(elements)}
    sizes = dict(_DEFAULTS)
    for server, text in options.items():
        for option, number, unit in _OPTION.findall(text):
            sizes[server] = int(number) * 1024 ** (" kmg".index(unit.lower() or " ") + (option != "Xss"))
    return sizes


def overflow_message(server: str, application: Path) -> str:
    if (size := stack_sizes(application).get(server)) is None:
        return "StackOverflowError: the functions call each other without end, or nest far too deeply"
    remedy = larger_stack(max(4, size >> 19), in_container=server == _CONTAINER)
    if server == _CONFIG_SERVER:
        remedy += " and for this command"
    return (
        f"StackOverflowError: the expressions nest too deeply for a {server}'s stack of {size >> 10:,} KB. "
        f"Export the model for shorter sequences, or {remedy}"
    )
