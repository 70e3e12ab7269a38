"""Which utterances share a batch: strata, their shares, and the round-robin."""
