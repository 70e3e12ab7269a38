"""The tf.data pipeline: per-quantile speech zipped with cached noise, and mixed in the graph."""
