"""What a run will cost, from its amount of work and a few timed steps."""

import dataclasses

from se_tf.study.runs import Run, StudyFolder

MARK = "Timing: "  # Begins the line on which a process reports one.
_PASSES_IN_STEP = 3  # A training step costs about three forward passes.
_METRICS_SECONDS = 0.08  # For each second of test audio, on one core.
_STATE_COPIES = 4  # Weights, their average and Adam's two moments.


@dataclasses.dataclass(frozen=True)
class Work:
    steps: int  # At most.
    step_audio_seconds: float
    forward_audio_seconds: float  # Of all validations, and each pass of the test.
    test_audio_seconds: float
    kept_samples: float
    kept_states: int


@dataclasses.dataclass(frozen=True)
class Timing:
    """Of one model, on one slot of this machine."""

    start_seconds: float
    seconds_per_audio_second: float  # In training.
    parameters: int
    cores: int

    def seconds(self, work: Work, steps_done: int = 0) -> float:
        share = max(1 - steps_done / work.steps, 0)
        audio = work.steps * work.step_audio_seconds + work.forward_audio_seconds / _PASSES_IN_STEP
        scoring = _METRICS_SECONDS * work.test_audio_seconds / self.cores
        return self.start_seconds + share * audio * self.seconds_per_audio_second + scoring

    def disk_bytes(self, work: Work) -> float:
        weights = self.parameters * (_STATE_COPIES * work.kept_states + 1)
        return 4 * (weights + work.kept_samples)


def steps_done(folder: StudyFolder, run: Run) -> int:
    return int(history[-1]["step"]) if (history := folder.history(run)) else 0


def duration(seconds: float) -> str:
    for unit, size in ("days", 86400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:.{int(seconds < 10 * size)}f} {unit}"
    return f"{seconds:.0f} seconds"
