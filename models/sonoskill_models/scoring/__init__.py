"""From the networks' arrays to findings, skill and attempts."""
