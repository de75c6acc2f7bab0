"""Scoring uploaded clips over REST."""
