"""Loops. Vespa has none, so each is written out turn by turn, or found to be a loop over the rows."""
