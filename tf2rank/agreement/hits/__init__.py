"""Compares the scores that Vespa has served with TensorFlow's, on the features that it logged with each hit.

replay → references (TensorFlow, the package) → comparison, with the cause of each difference → report
"""

from tf2rank.agreement.hits.check import check_hits
from tf2rank.agreement.hits.report import HitsReport

__all__ = ["HitsReport", "check_hits"]
