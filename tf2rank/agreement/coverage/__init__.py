"""What there is to reach in a model, and which rows reach it.

Program and encoder steps ─sites→ goals: an event of a probe, under the guard of the branches that lead to it
"""
