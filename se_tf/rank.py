"""`python -m se_tf.rank` is `se-tf rank`."""

from se_tf.__main__ import run

if __name__ == "__main__":
    run("rank")
