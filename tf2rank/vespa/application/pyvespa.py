"""Operations in the form that pyvespa's `feed_iterable` takes."""

import re
from collections.abc import Iterable
from typing import Any

from tf2rank.errors import InputError

_ID = re.compile(r"id:([^:]*):([^:]*):(?:g=([^:]+))?:(.*)", re.DOTALL)


def for_pyvespa(operations: Iterable[dict[str, Any]], schema: str, namespace: str) -> list[dict[str, Any]]:
    """It makes each id anew from its own `schema=` and `namespace=`, so a whole id must agree with those.

    Updates keep their "assign", so that Vespa refuses them if they are sent as puts, which would erase other fields.
    """
    documents = []
    for operation in operations:
        whole = operation.get("put") or operation["update"]
        parts = _ID.fullmatch(whole)
        if not parts or parts.group(1, 2) != (namespace, schema):
            raise InputError(
                f"pyvespa would not send the id {whole!r} as it is, since it is not like id:{namespace}:{schema}::1; "
                "pass its namespace=, or leave out format= and use `vespa feed`"
            )
        if "update" in operation and "id" in operation["fields"]:
            raise InputError(
                "pyvespa leaves a field called 'id' out of updates; leave out format= and use `vespa feed`"
            )
        documents.append(
            {"id": parts[4], "fields": operation["fields"], **({"groupname": parts[3]} if parts[3] else {})}
        )
    return documents
