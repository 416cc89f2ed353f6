"""Names the cause and the fix of a failed build or job, from its log."""
