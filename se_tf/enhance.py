"""Enhances a file or a folder tree. The output keeps the input's length, rate and alignment.

python -m se_tf.enhance --checkpoint_dir D --input FILE_OR_DIR --output FILE_OR_DIR
"""

from se_tf.cli import command, steps
from se_tf.cli.config import Config
from se_tf.flags import FLAGS
from se_tf.inference import files


def main() -> int:
    config = Config(of_trained_model=True)
    config.require("input", "output")
    pairs = files.pair_up(
        config["input"],
        config["output"],
        into_folder=FLAGS.output.endswith("/"),
        overwrite=config["overwrite"],
    )
    enhancer, _ = steps.load_enhancer(config)
    failures = files.enhance_files(enhancer.enhance, pairs)
    print(f"Enhanced {len(pairs) - failures} of {len(pairs)} file(s) into {config['output']}")
    return 1 if failures else 0


if __name__ == "__main__":
    command.run(main, __doc__, ["Enhancing", "Sampler", "Console"])
