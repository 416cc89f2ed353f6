"""Helpers and stand-ins for the tests. The product knows nothing of them."""
