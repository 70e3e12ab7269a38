"""Enhances audio of any rate and any number of channels, a chunk at a time."""

import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from se_tf import audio
from se_tf.audio import resampling
from se_tf.inference import channels
from se_tf.inference.high_band import HighBandResampler
from se_tf.inference.linking import HOP_SECONDS, Linker
from se_tf.inference.network import Network
from se_tf.util import workers
from se_tf.util.errors import InputError
from se_tf.util.setting import Cap, Setting

SAMPLE_RATE = Setting(audio.DEFAULT_RATE_HZ, "", audio.MIN_RATE_HZ, audio.MAX_RATE_HZ)
_LIMIT = Cap(0.0, low=0)
_MAX_THREADS = 8  # Each takes memory of its own.


@functools.cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count())


if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_threads.cache_clear)


def _in_a_thread(function: Callable[..., np.ndarray], *arguments: Any) -> Callable[[], np.ndarray]:
    """Returns what gives the result."""
    try:
        return _threads().submit(function, *arguments).result
    except RuntimeError:  # The pool takes no more once the main thread has ended.
        return functools.partial(function, *arguments)


def thread_count() -> int:
    return min(workers.core_count(), _MAX_THREADS)


def _checked(samples: np.ndarray) -> np.ndarray:
    """Returns float32 [samples] or [samples, channels]."""
    samples = np.asarray(samples)
    if (
        samples.dtype.kind != "f"
        or not float(np.abs(samples).max(initial=0)) <= audio.MAX_MAGNITUDE
    ):
        raise InputError("samples: must be finite floats. Divide 16-bit integers by 32768.")
    if samples.ndim != 1 and not (samples.ndim == 2 and 0 < samples.shape[1] <= audio.MAX_CHANNELS):
        raise InputError(
            f"samples: shape {samples.shape} is not [samples, channels]. Transpose it."
        )
    return np.ascontiguousarray(samples, np.float32)


class Stream:
    """What `process` and then `flush` return, joined, is what `Enhancer.enhance` gives."""

    def __init__(
        self,
        network: Network,
        sample_rate_hz: int,
        attenuation_limit_db: float | None,
        keep_high_band: bool,
        link_channels: bool | None,
    ) -> None:
        SAMPLE_RATE.check("sample_rate_hz", sample_rate_hz)
        if attenuation_limit_db is not None:
            _LIMIT.check("attenuation_limit_db", attenuation_limit_db)
        self._network, self._rate_hz = network, sample_rate_hz
        self._keeps_high_band = keep_high_band and sample_rate_hz > network.rate_hz
        self._links = link_channels
        limit_db = np.inf if attenuation_limit_db is None else attenuation_limit_db
        self._dry_share = float(10 ** (-limit_db / 20))
        self._owed: np.ndarray | None = None  # The input whose output has not been returned yet.
        self._delayed: np.ndarray | None = None  # The output that `process_block` holds back.

    def process(self, chunk: np.ndarray) -> np.ndarray:
        """Takes floats as [samples] or [samples, channels]. Returns as much output as is ready."""
        if self._delayed is not None:
            raise InputError(
                "process: this recording began with process_block. Call flush() first."
            )
        return self._process(_checked(chunk), self._links)

    @functools.cached_property
    def latency_samples(self) -> int:
        """The samples by which the output of `process_block` is late."""
        network, rate_hz = self._network, self._rate_hz
        if not network.hop_samples:
            raise InputError("This model looks ahead, and cannot run live. Use a causal one.")
        before, inside = 0, network.hop_samples - 1 + network.delay_samples
        if rate_hz != network.rate_hz:
            down, up = (
                resampling.start(rate_hz, network.rate_hz, 1),
                resampling.start(network.rate_hz, rate_hz, 1),
            )
            if not isinstance(down, resampling.Resampler):
                raise InputError(
                    f"sample_rate_hz={rate_hz}: has no fixed latency. Use a usual rate."
                )
            before, inside = down.margin, inside + up.margin
        linking = 2 * round(HOP_SECONDS * rate_hz) if self._links else 0
        return before + math.ceil(inside * rate_hz / network.rate_hz) + linking

    def process_block(self, block: np.ndarray) -> np.ndarray:
        """Returns as many samples as it is given, late by `latency_samples`.

        It links channels only if the stream was asked to, as that adds to the latency.
        """
        block = _checked(block)
        if self._delayed is None:
            if self._owed is not None:
                raise InputError(
                    "process_block: this recording began with process. Call flush() first."
                )
            self._delayed = np.zeros((self.latency_samples, *block.shape[1:]), np.float32)
        ready = np.concatenate([self._delayed, self._process(block, bool(self._links))])
        self._delayed = ready[len(block) :]
        return ready[: len(block)]

    def _process(self, chunk: np.ndarray, links: bool | None) -> np.ndarray:
        if self._owed is None:
            self._begin(chunk.shape[1] if chunk.ndim == 2 else 1, links)
            self._owed = chunk[:0]
        if chunk.shape[1:] != self._owed.shape[1:]:
            raise InputError(
                f"chunk: shape {chunk.shape} has other channels than the first. Call flush() "
                "between recordings."
            )
        return self._advance(chunk, np.concatenate([self._owed, chunk]), last=False)

    def flush(self) -> np.ndarray:
        """Returns the rest of the output. The next chunk starts a new recording."""
        if self._owed is None:
            return np.zeros(0, np.float32)
        output, self._owed = self._advance(self._owed[:0], self._owed, last=True), None
        delayed, self._delayed = self._delayed, None
        return output if delayed is None else np.concatenate([delayed, output])

    def _begin(self, count: int, links: bool | None) -> None:
        kind = channels.CausalChannel if self._network.hop_samples else channels.PiecewiseChannel
        self._channels = [kind(self._network) for _ in range(count)]
        links = count == 2 if links is None else links and count > 1
        self._linker = Linker(self._rate_hz, count) if links and self._dry_share < 1 else None
        if self._rate_hz != (model_hz := self._network.rate_hz):
            self._down = resampling.start(self._rate_hz, model_hz, count)
            if self._keeps_high_band:
                self._up_with_high_band = HighBandResampler(model_hz, self._rate_hz, count)
            else:
                self._up = resampling.start(model_hz, self._rate_hz, count)

    def _advance(self, chunk: np.ndarray, owed: np.ndarray, last: bool) -> np.ndarray:
        low, whole = (x.reshape(len(x), len(self._channels)) for x in (chunk, owed))
        if self._rate_hz != self._network.rate_hz:
            low = self._down.resample_chunk(low, last)
        # Handing a live hop to another thread would take longer than enhancing it.
        is_long = len(low) >= self._network.rate_hz or (last and not self._network.hop_samples)
        if len(self._channels) == 1:
            x = self._channels[0].push(low[:, 0], last)[:, None]
        else:
            start: Any = (
                _in_a_thread if is_long and self._network.uses_one_core else functools.partial
            )
            results = [
                start(channel.push, x, last)
                for channel, x in zip(self._channels, low.T, strict=True)
            ]
            x = np.stack([result() for result in results], axis=1)
        if self._keeps_high_band:
            x = self._up_with_high_band.push(low, x, whole, last)
        elif self._rate_hz != self._network.rate_hz:
            x = self._up.resample_chunk(x, last)
        if last and len(x) < len(owed):  # Resampling rounds the length.
            x = np.pad(x, ((0, len(owed) - len(x)), (0, 0)))
        dry, self._owed = owed[: len(x)], owed[len(x) :]
        output = x[: len(dry)].reshape(dry.shape)
        if self._dry_share:
            output = self._dry_share * dry + (1 - self._dry_share) * output
        return self._linker.push(dry, output, last) if self._linker else output
