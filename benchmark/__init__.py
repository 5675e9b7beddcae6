"""Which image classifier is more robust, and is the difference real? See `benchmark.api`."""
