"""Clusters: Slurm, the sites, and job scripts."""
