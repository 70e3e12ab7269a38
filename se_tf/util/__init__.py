"""What every layer may use: files, errors, settings, sample rates, progress and processes."""
