"""Reads Vespa's schema language: an application's fields and rank profiles, and our own profiles and models."""

from tf2rank.vespa.schema.application import Application, Schema
from tf2rank.vespa.schema.fields import SchemaField
from tf2rank.vespa.schema.profiles import Profile

__all__ = ["Application", "Profile", "Schema", "SchemaField"]
