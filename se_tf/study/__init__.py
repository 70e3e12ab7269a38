"""Studies: their runs, statistics, reports and listening tests. No TensorFlow is loaded here."""
