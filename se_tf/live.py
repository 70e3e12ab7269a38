"""`python -m se_tf.live` is `se-tf live`."""

from se_tf.__main__ import run

if __name__ == "__main__":
    run("live")
