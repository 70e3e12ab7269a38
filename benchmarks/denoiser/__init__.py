"""The shipped model's data, training and comparison with its peers."""
