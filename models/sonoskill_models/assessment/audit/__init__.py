"""How each operator is doing, over an archive of clips."""
