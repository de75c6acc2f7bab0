"""The service: rooms over WebSocket, the NGIMU over UDP, and batch scoring over REST."""
