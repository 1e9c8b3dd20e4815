"""Seeded rows that suit a model, and reach all of it that they can.

hints (from steps, numbers and labels) → values → random rows → corners, search and bisection → sampler, divergence
"""

from tf2rank.agreement.sampling.sampler import Sampler

__all__ = ["Sampler"]
