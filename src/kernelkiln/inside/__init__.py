"""Code that runs in containers. It needs only the standard library and the stack under test."""
