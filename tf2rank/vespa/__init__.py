"""A Program as a Vespa application package, and back.

Program ⇄ text in expression/ ⇄ files in package/ → the user's schemas, feed and queries in application/
"""

from tf2rank.vespa.package.deployment import Deployment
from tf2rank.vespa.package.functions import TooDeep
from tf2rank.vespa.package.package import Package, build_package

__all__ = ["Deployment", "Package", "TooDeep", "build_package"]
