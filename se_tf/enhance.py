"""`python -m se_tf.enhance` is `se-tf enhance`."""

from se_tf.__main__ import run

if __name__ == "__main__":
    run("enhance")
