"""Estimation of δ for every frame of a clip, from outlines or by the paper's regression."""
