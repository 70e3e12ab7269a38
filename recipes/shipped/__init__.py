"""The recipe of the shipped models. Their card, se_tf/shipped/README.md, has its commands."""
