"""The encoder's work on strings and records, as machine code.

The rest of the encoder defines what is right, and words every error. What is here gives the same values, or declines
what is wrong or unusual, which then goes that way.
"""
