"""From a command line and flagfiles to settings, and from an error to one clear line."""
