"""Bundles and their runtime: ONNX in, arrays out."""
