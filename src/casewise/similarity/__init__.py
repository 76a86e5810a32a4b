"""Which columns count, and how far apart two values of each are."""
