"""The task network's training images: real, augmented and synthetic."""
