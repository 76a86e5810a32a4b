"""Network traffic."""
