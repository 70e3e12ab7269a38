"""`python -m se_tf.mix` is `se-tf mix`."""

from se_tf.__main__ import run

if __name__ == "__main__":
    run("mix")
