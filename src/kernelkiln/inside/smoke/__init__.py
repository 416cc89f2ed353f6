"""Tests a runtime image."""
