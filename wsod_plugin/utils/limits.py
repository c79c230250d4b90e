"""Sizes past which input is refused at once. ``docs/data.md`` lists them for users."""

MAX_IMAGE_PIXELS = 150_000_000
MAX_PROPOSALS = 50_000
MAX_CLASSES = 5_000
MAX_TABLE_BYTES = 500_000_000
MAX_TABLE_ROWS = 5_000_000
MAX_CUT_PROPOSALS = 20_000
