"""A model's own files: the profile, the constants and the manifest, written and read back."""
