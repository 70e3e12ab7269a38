#!/usr/bin/env python3
"""`python bin/import_corpus.py` is `se-tf import-corpus`."""

from se_tf.__main__ import run

if __name__ == "__main__":
    run("import_corpus")
