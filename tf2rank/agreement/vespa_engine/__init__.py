"""Vespa's own Java code as the judge of a package."""

from tf2rank.agreement.vespa_engine.engine import EXPLANATION, SCORE, VespaRefusal, run_in_profiles, run_in_vespa
from tf2rank.agreement.vespa_engine.toolchain import is_available

__all__ = ["EXPLANATION", "SCORE", "VespaRefusal", "is_available", "run_in_profiles", "run_in_vespa"]
