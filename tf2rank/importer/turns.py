"""How many turns of a model's loops are written out."""

from tf2rank.limits import MAX_LOOP_ITERATIONS, MAX_UNCERTAIN_ITERATIONS


def why_too_many(turns: int, uncertain: int, remedy: str) -> str | None:
    """Given the turns of all loops, and those before this one that only some inputs take."""
    if turns > MAX_LOOP_ITERATIONS:
        return f"the model's loops take over {MAX_LOOP_ITERATIONS} turns, or never end. Shorten them."
    if uncertain >= MAX_UNCERTAIN_ITERATIONS:
        return (
            f"how many turns it takes depends on the input, and may be over {MAX_UNCERTAIN_ITERATIONS}, while "
            f"Vespa has no loops. {remedy}"
        )
    return None
