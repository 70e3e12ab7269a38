"""What every layer may use: settings, errors, paths, sample rates, progress and processes."""
