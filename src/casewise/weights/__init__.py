"""Ways to decide which features matter for which case."""
