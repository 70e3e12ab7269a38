"""The `se-tf` command: `se-tf enhance ...` is `python -m se_tf.enhance ...`."""

import runpy
import sys

import se_tf

COMMANDS = {
    "enhance": "remove noise from a file, a folder or a pipe",
    "train": "train a model, or fine-tune the shipped one",
    "evaluate": "score a model, or any system's output",
    "export": "write a model as SavedModel, ONNX or LiteRT",
    "mix": "write the mixes that training would use",
    "study": "compare stratified with random batches",
    "rank": "rank features to stratify by",
    "listen": "make or analyse a blind listening test",
}


def run(name: str) -> None:
    runpy.run_module(f"se_tf.cli.commands.{name}", run_name="__main__", alter_sys=True)


def main() -> None:
    name = sys.argv[1] if sys.argv[1:] else "--help"
    if name in ("--version", "-V"):
        print(f"se-tf {se_tf.__version__}")
    elif name in ("--help", "-h", "help"):
        lines = [f"  {command:10}{purpose}" for command, purpose in COMMANDS.items()]
        print("se-tf COMMAND [FLAGS]", "", *lines, "", "Try se-tf enhance --help.", sep="\n")
    elif name in COMMANDS:
        del sys.argv[1]
        run(name)
    else:
        sys.exit(f"Error: {name!r} is no command. Begin with one of: {', '.join(COMMANDS)}.")


if __name__ == "__main__":
    main()
