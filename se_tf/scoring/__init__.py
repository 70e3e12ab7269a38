"""The metrics and their reports. Nothing here needs TensorFlow."""
