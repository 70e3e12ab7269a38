"""The four metrics and their tables. Nothing here needs TensorFlow."""
