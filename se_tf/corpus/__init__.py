"""Audio files, manifests, decoded stores and speech features. Nothing here needs TensorFlow."""
