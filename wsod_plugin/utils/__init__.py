"""File and image I/O, the cache, checkpoints, parallelism and hardware detection."""
