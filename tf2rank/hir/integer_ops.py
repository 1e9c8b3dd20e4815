"""The ops on integers and truth values that are one of Vespa's functions."""

import operator

COMPARISONS = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
FUNCTION_OF = {
    **{"add": "+", "subtract": "-", "multiply": "*", "truncate_mod": "%", "negative": "neg", "abs": "fabs"},
    **{"minimum": "min", "maximum": "max", "logical_and": "*", "logical_or": "||"},
    **COMPARISONS,
}
OP_OF = {function: op for op, function in reversed(FUNCTION_OF.items())}

ORDERINGS = {"less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge}
