"""The `fabric` level: runs as every rank of a job."""
