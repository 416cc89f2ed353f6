"""Compiles one component in the builder image."""
