"""`python -m se_tf.study` is `se-tf study`."""

from se_tf.__main__ import run

if __name__ == "__main__":
    run("study")
