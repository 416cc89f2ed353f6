"""The stages chained together, and the results that they leave in dist/."""
