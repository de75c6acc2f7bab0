"""Programs that talk to the service: a Python client, replay, capture and the command line."""
