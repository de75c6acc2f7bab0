"""The scorer and its ONNX models, with the simulator and the training that make them."""
