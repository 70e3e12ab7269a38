"""Removes noise from a file, a folder tree or a pipe, and keeps length, rate and alignment.

  python -m se_tf.enhance --input noisy.wav --output clean.wav
  python -m se_tf.enhance --input recordings --output cleaned --attenuation_limit_db 12
  ffmpeg -i talk.mp4 -f s16le -ar 16000 -ac 1 - | python -m se_tf.enhance --input - --output a.wav

This uses the shipped model, or that in --checkpoint_dir. Everything above 8 kHz is removed.
"""

import contextlib
import functools
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from se_tf import audio
from se_tf.audio import pcm
from se_tf.cli import command, loading
from se_tf.cli.config import Config
from se_tf.cli.flags import FLAGS
from se_tf.inference import files
from se_tf.util import atomic
from se_tf.util.errors import InputError

PIPE = "-"


def main() -> int:
    config = Config(of_trained_model=True, prefers_shipped=True)
    config.require("input", "output")
    if FLAGS.input != PIPE and (unused := config.given & {"pcm_rate_hz", "pcm_channels"}):
        raise InputError(
            f"--{min(unused)} describes --input=-, and a file states its own. Drop it."
        )
    if PIPE in (FLAGS.input, FLAGS.output):
        return _through_pipe(config)
    if "pcm_format" in config.given:
        raise InputError("--pcm_format describes a pipe, and a file keeps its own. Drop it.")
    pairs = files.pair_up(
        config["input"],
        config["output"],
        into_folder=FLAGS.output.endswith("/"),
        overwrite=config["overwrite"],
    )
    failures = files.enhance_files(_streams(config), pairs)
    print(f"Enhanced {len(pairs) - failures} of {len(pairs)} file(s) into {config['output']}")
    return 1 if failures else 0


def _streams(config: Config) -> files.Streams:
    enhancer, _ = loading.load_enhancer(config)
    return functools.partial(enhancer.stream, attenuation_limit_db=config["attenuation_limit_db"])


def _through_pipe(config: Config) -> int:
    for name, pipe in ("input", sys.stdin), ("output", sys.stdout):
        if FLAGS[name].value == PIPE and (pipe is None or pipe.isatty()):
            raise InputError(
                f"--{name}=- is a terminal, or closed. Connect a pipe, or name a file."
            )
        if FLAGS[name].value != PIPE and config[name].is_dir():
            raise InputError(f"--{name}={config[name]}: a pipe holds one recording. Name a file.")
    if FLAGS.output != PIPE:
        files.check_output(config["output"])
        audio.container_for(config["output"])
        atomic.protect_inputs([config["output"]], [Path("/dev/stdin")])
    elif FLAGS.input != PIPE:
        atomic.protect_inputs([Path("/dev/stdout")], [config["input"]])
    with _source(config) as (blocks, layout):
        command.log.info("Raw %s at %d Hz, %d channel(s).", *vars(layout).values())
        enhanced = files.streamed(_streams(config)(layout.rate_hz), blocks)
        if FLAGS.output == PIPE:
            pcm.write(sys.stdout.buffer, enhanced, layout.name)
        else:
            form = audio.Form(layout.rate_hz, layout.channels, pcm.FORMATS[layout.name][2])
            signal.signal(signal.SIGINT, _finish_recording)
            files.write_unclipped(config["output"], enhanced, form)
    return 0


def _finish_recording(*_: object) -> None:
    """Ctrl-C is how a live recording ends. It also stops the recorder, which closes the pipe."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    command.log.warning("Interrupted: keeping what arrives until the pipe closes.")


@contextlib.contextmanager
def _source(config: Config) -> Iterator[tuple[Iterator[np.ndarray], pcm.Layout]]:
    name = config["pcm_format"]
    if FLAGS.input == PIPE:
        layout = pcm.Layout(name, config["pcm_rate_hz"], config["pcm_channels"])
        yield pcm.read(sys.stdin.buffer, layout), layout  # type: ignore[arg-type]
    else:
        with audio.opened(path := config["input"]) as file:
            yield audio.read_blocks(path, file), pcm.Layout(name, file.samplerate, file.channels)


if __name__ == "__main__":
    command.run(main, __doc__, ["Enhancing", "Sampler", "Console"])
