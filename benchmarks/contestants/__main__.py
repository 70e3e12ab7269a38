"""Serves one contestant: warms it up, then answers each line of input with one repeat's rate."""

import importlib
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    corpus, scratch, name, *arguments = sys.argv[1:]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Libraries print.
    module, function = name.split(".")
    if module == "ours":
        from se_tf.backend import runtime

        runtime.start()
    set_up = getattr(importlib.import_module(f"benchmarks.contestants.{module}"), function)
    repeat = set_up(Path(corpus), Path(scratch), *arguments)
    print(repeat(), file=answers)
    for _ in sys.stdin:
        print(repeat(), file=answers)
