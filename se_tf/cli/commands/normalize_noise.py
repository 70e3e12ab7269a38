"""Splits, normalises and trims a folder tree of noise into mono 16-bit WAV files.

  se-tf normalize-noise --from_dir raw_noise --to_dir noise

Running it again continues where it stopped, and redoes the files that have changed.
"""

import argparse
import dataclasses
import datetime
import math
from pathlib import Path

from se_tf import audio
from se_tf.cli import command
from se_tf.corpus import listing
from se_tf.corpus.importers import normalize
from se_tf.util import progress, workers
from se_tf.util.errors import InputError
from se_tf.util.rates import MODEL_RATE


def parse() -> argparse.Namespace:
    parser = command.ScriptParser(__doc__)
    parser.prog = "se-tf normalize-noise"
    add, defaults = parser.add_argument, normalize.Settings()
    add("--from_dir", type=listing.absolute, required=True, help="recordings, in any tree")
    add("--to_dir", type=listing.absolute, required=True, help="gets the same tree")
    add("--min_sec", type=float, default=defaults.min_sec, help="drop shorter parts (%(default)s)")
    add("--max_sec", type=float, default=defaults.max_sec, help="split longer files (%(default)s)")
    add("--raw_sample_rate", type=int, help="of 16-bit mono .raw files, which do not state it")
    add(
        "--model_rate_hz",
        type=int,
        choices=MODEL_RATE.choices,
        default=defaults.rate_hz,
        help="the rate to write, which should be your model's (%(default)s)",
    )
    for name, text in (
        ("normalize", "raise each part's peak to -0.1 dBFS"),
        ("trim", "cut silence from both ends"),
        ("show_progressbar", "show progress"),
    ):
        add(
            f"--{name}",
            nargs="?",
            type=str.lower,
            choices=("true", "false"),
            const="true",
            default="true",
            help=text,
        )
        add(f"--no{name}", f"--no-{name}", dest=name, action="store_const", const="false")
    given = parser.parse_args()
    if not (0 <= given.min_sec <= given.max_sec < math.inf and given.max_sec >= 0.1):
        raise InputError("--min_sec must be within 0..--max_sec, and --max_sec at least 0.1.")
    rate_hz = given.raw_sample_rate
    if rate_hz is not None and not audio.MIN_RATE_HZ <= rate_hz <= audio.MAX_RATE_HZ:
        raise InputError(
            f"--raw_sample_rate must be within {audio.MIN_RATE_HZ}..{audio.MAX_RATE_HZ} Hz."
        )
    return given


def crashed(source: Path, *_: object) -> normalize.Outcome:
    return normalize.Outcome(error=f"{source}: decoding it crashed. Remove or convert it.")


def main() -> int:
    given = parse()
    progress.show_bars(given.show_progressbar == "true")
    found = normalize.find_jobs(given.from_dir, given.to_dir)
    settings = normalize.Settings(
        given.min_sec,
        given.max_sec,
        given.normalize == "true",
        given.trim == "true",
        rate_hz=given.model_rate_hz,
    )
    if given.raw_sample_rate:
        settings = dataclasses.replace(settings, raw_sample_rate=given.raw_sample_rate)
    elif raw := [source for source, _ in found if source.suffix.lower() == ".raw"]:
        raise InputError(
            f"{raw[0]}: a .raw file does not state its rate. Give --raw_sample_rate (RNNoise's "
            "donated noise is said to be 48000)."
        )
    jobs, outcomes = ((*job, given.to_dir, settings) for job in found), []
    with progress.bar("Normalising", len(found)) as bar:
        for outcome in workers.map_in_processes(normalize.convert, jobs, on_crash=crashed):
            if outcome.error:
                command.log.error("%s", outcome.error)
            outcomes.append(outcome)
            bar.update()
    failed = sum(outcome.error is not None for outcome in outcomes)
    earlier = sum(outcome.was_done for outcome in outcomes)
    print(
        f"{len(found)} input file(s): {earlier} done earlier, {failed} failed.\n"
        f"{sum(len(o.parts) for o in outcomes)} part(s) in {given.to_dir}, lasting "
        f"{datetime.timedelta(seconds=round(sum(o.seconds for o in outcomes)))}; "
        f"{sum(o.dropped for o in outcomes)} dropped as silent or under {settings.min_sec:g} s."
    )
    return 1 if failed else 0


if __name__ == "__main__":
    command.guarded(main)
