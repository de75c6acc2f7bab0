"""Training, export and evaluation. Needs the `train` extra; serving never imports it."""
