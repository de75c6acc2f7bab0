"""Building the default bundle from the public data, and evaluating it."""
