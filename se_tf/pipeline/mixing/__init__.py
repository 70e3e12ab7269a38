"""What is added to each utterance: the draws, the levels and the effects."""
