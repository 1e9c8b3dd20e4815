"""The origin of a node that a loop has made."""

from __future__ import annotations


class InTurn(str):
    """A path within one turn of a loop that is written out. So is each path that is made by adding to it."""

    loop: str  # the outermost one
    turn: int

    def __add__(self, more: str) -> InTurn:
        return _in_turn(super().__add__(more), self.loop, self.turn)


def path_of_turn(loop: str, turn: int | str, around: str = "") -> str:
    """A turn without a number is one that is only traced. `around` is any path of the frame that has the loop."""
    path = f"{loop}/{turn}"
    for outer in (around, loop):
        if isinstance(outer, InTurn):
            return _in_turn(path, outer.loop, outer.turn)
    return _in_turn(path, loop, turn) if isinstance(turn, int) else path


def _in_turn(path: str, loop: str, turn: int) -> InTurn:
    origin = InTurn(path)
    origin.loop, origin.turn = loop, turn
    return origin
