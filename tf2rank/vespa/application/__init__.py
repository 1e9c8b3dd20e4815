"""The user's application: its schemas, and the JSON that feeds and queries it."""
