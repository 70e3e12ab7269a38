"""Statistics on scores: comparing systems, ranking features, and listening tests."""
