"""Simulated scans: a probe that moves over a real head volume or a procedural phantom."""
