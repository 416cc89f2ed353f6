"""The names of the stages, in order. Alone here so that `kiln --help` loads nothing else."""

STAGES = ("lock", "fetch", "builder", "wheels", "audit", "image", "smoke")
