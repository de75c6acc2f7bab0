"""The log format of the commands that run unattended."""

import logging


def enable_log_timestamps() -> None:
    """Start each log line with the local time in ISO 8601, and the level."""
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z", force=True
    )
