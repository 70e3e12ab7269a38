#!/usr/bin/env python3
"""`python bin/import_nemo_checkpoint.py` is `se-tf import-nemo`."""

from se_tf.__main__ import run

if __name__ == "__main__":
    run("import_nemo")
