"""What pages and printed reports are made of: templates, tables, players and spectrograms."""
