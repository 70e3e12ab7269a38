"""Removes noise from a file, a folder tree or a pipe, and keeps length, rate and alignment.

se-tf enhance noisy.wav clean.wav
se-tf enhance --input recordings --output cleaned --attenuation_limit_db 12
se-tf enhance talk.mp4 clean.mp4
se-tf enhance noisy.wav clean.wav --checkpoint_dir shipped-offline
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from se_tf import audio
from se_tf.audio import pcm
from se_tf.cli import command, loading, process
from se_tf.cli.arguments import Given
from se_tf.cli.config import Config
from se_tf.cli.usage import Usage
from se_tf.inference import files, stream
from se_tf.media import saving
from se_tf.models import checkpoints
from se_tf.util import atomic, signals
from se_tf.util.errors import InputError

PIPE = "-"

USAGE = Usage(
    __doc__,
    """input output attenuation_limit_db checkpoint_dir link_channels overwrite skip_existing
    bit_rate_kbps keep_high_band pcm_format pcm_rate_hz pcm_channels plugins
    load_evaluate""".split(),
    ["Sampler", "load_checkpoint_dir", "Console"],
    helps={"checkpoint_dir": "A run, an export, shipped-offline, or the default: shipped."},
    positional=("input", "output"),
)


def main(given: Given) -> int:
    config = Config(given, of_trained_model=True, prefers_shipped=True)
    config.require("input", "output")
    piped = {name for name in USAGE.positional if given[name] == PIPE}
    if config["skip_existing"] and (piped or config["overwrite"]):
        raise InputError("--skip_existing goes with neither a pipe nor --overwrite. Drop one.")
    if "input" in piped:
        config.require("pcm_rate_hz")
    if "input" not in piped and (unused := config.given & {"pcm_rate_hz", "pcm_channels"}):
        raise InputError(
            f"--{min(unused)} describes --input=-, and a file states its own. Drop it."
        )
    if piped:
        return _through_pipe(config, piped)
    if "pcm_format" in config.given:
        raise InputError("--pcm_format describes a pipe, and a file keeps its own. Drop it.")
    jobs = files.pair_up(
        config["input"],
        config["output"],
        into_folder=given["output"].endswith(("/", os.sep)),
        overwrite=config["overwrite"],
        skip_existing=config["skip_existing"],
    )
    # TensorFlow spreads one file over the cores by itself.
    is_onnx = checkpoints.CheckpointFolder(config["checkpoint_dir"]).runs_on_onnx()
    at_once = stream.thread_count() if is_onnx else 1
    enhanced = files.enhance_files(_cleaner(config), jobs, _bit_rate(config), at_once)
    total = len(jobs.pairs) + len(jobs.left_out)
    skipped = f"; skipped {jobs.done_before} that exist" if jobs.done_before else ""
    print(f"Enhanced {enhanced} of {total} file(s) into {config['output']}{skipped}")
    return 0 if enhanced == total else 1


def _bit_rate(config: Config) -> int | None:
    return 1000 * config["bit_rate_kbps"] or None


def _cleaner(config: Config) -> files.Cleaner:
    return files.Cleaner(loading.load_enhancer(config)[0], config.enhancing)


def _through_pipe(config: Config, piped: set[str]) -> int:
    for name, pipe in ("input", sys.__stdin__), ("output", sys.__stdout__):
        if name in piped and (pipe is None or pipe.isatty()):
            raise InputError(
                f"--{name}=- is a terminal, or closed. Connect a pipe, or name a file."
            )
        if name not in piped and config[name].is_dir():
            raise InputError(f"--{name}={config[name]}: a pipe holds one recording. Name a file.")
    if "output" not in piped:
        files.check_output(config["output"])
        saving.check_name(config["output"])
        atomic.protect_inputs([config["output"]], [Path("/dev/stdin")])
        atomic.refuse_existing([] if config["overwrite"] else [config["output"]], "output")
        atomic.remove_partial_files(config["output"].parent)
    elif "input" not in piped:
        atomic.protect_inputs([Path("/dev/stdout")], [config["input"]])
    with _source(config, piped) as sound:
        layout = config["pcm_format"], sound.format.rate_hz, sound.format.channels
        command.log.info("Raw %s at %d Hz, %d channel(s).", *layout)
        enhanced = _cleaner(config).cleaned(sound, None if "input" in piped else config["input"])
        if "output" in piped:
            pcm.write(sys.stdout.buffer, enhanced.blocks, config["pcm_format"])
        else:
            with (
                signals.handling([signal.SIGINT], _finish_recording),
                signals.handling(signals.ENDING, _end_recording),
            ):
                saving.save(config["output"], [enhanced], None, _bit_rate(config))
    return 0


def _finish_recording(*_: object) -> None:
    """Ctrl-C is how a live recording ends. It also stops the recorder, which closes the pipe."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    command.log.warning("Interrupted: keeping what arrives until the pipe closes.")


def _end_recording(*_: object) -> None:
    """The recorder may go on, so the pipe is read for only as long as it takes to empty it."""
    command.log.warning("Asked to stop: keeping what was recorded.")
    if hasattr(signal, "SIGALRM"):
        signal.signal(signal.SIGALRM, lambda *_: process.to_nowhere(0))
        signal.alarm(1)
    else:
        process.to_nowhere(0)


@contextlib.contextmanager
def _source(config: Config, piped: set[str]) -> Iterator[audio.Sound]:
    if "input" in piped:
        raw = pcm.PcmFormat(config["pcm_format"], config["pcm_rate_hz"], config["pcm_channels"])
        file_format = audio.FileFormat(raw.rate_hz, raw.channels, pcm.FORMATS[raw.name][2])
        yield audio.Sound(file_format, 0, pcm.read(sys.stdin.buffer, raw))  # type: ignore[arg-type]
    else:
        with audio.opened(config["input"]) as sound:
            yield sound


if __name__ == "__main__":
    command.run(main, USAGE)
