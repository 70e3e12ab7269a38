"""Frequency-weighted segmental SNR, as Hu and Loizou define it, for 16 kHz audio."""

import numpy as np

from se_tf.scoring.metrics.base import Metric, NoScore, add

FRAME_SAMPLES, HOP_SAMPLES = 480, 120
_FFT_SIZE = 1024
_BIN_HZ = 15.625
_EPSILON = 2.0**-52
_FRAME_RANGE_DB = (-10, 35)
_FRAMES_AT_ONCE = 4096
# fmt: off
_CENTRES_HZ = np.array([
    50, 120, 190, 260, 330, 400, 470, 540, 617.372, 703.378, 798.717, 904.128, 1020.38, 1148.30,
    1288.72, 1442.54, 1610.70, 1794.16, 1993.93, 2211.08, 2446.71, 2701.97, 2978.04, 3276.17,
    3597.63,
])
_WIDTHS_HZ = np.array([
    70, 70, 70, 70, 70, 70, 70, 77.3724, 86.0056, 95.3398, 105.411, 116.256, 127.914, 140.423,
    153.823, 168.154, 183.457, 199.776, 217.153, 235.631, 255.255, 276.072, 298.126, 321.465,
    346.136,
])
# fmt: on
_WINDOW = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(1, FRAME_SAMPLES + 1) / (FRAME_SAMPLES + 1))


def _band_responses() -> np.ndarray:
    """Returns [bin, band]: Gaussians that are cut off 30 dB down."""
    distance_hz = (np.arange(_FFT_SIZE // 2)[:, None] - np.floor(_CENTRES_HZ / _BIN_HZ)) * _BIN_HZ
    response = _WIDTHS_HZ[0] / _WIDTHS_HZ * np.exp(-11 * (distance_hz / _WIDTHS_HZ) ** 2)
    return np.where(response > np.exp(-30 / 4.606), response, 0)


_BANDS = _band_responses()


def _band_magnitudes(samples: np.ndarray) -> np.ndarray:
    count = (len(samples) - FRAME_SAMPLES) // HOP_SAMPLES
    frames = np.lib.stride_tricks.sliding_window_view(samples + _EPSILON, FRAME_SAMPLES)
    frames = frames[::HOP_SAMPLES][:count]
    bands = []
    for start in range(0, count, _FRAMES_AT_ONCE):
        spectra = np.fft.rfft(frames[start : start + _FRAMES_AT_ONCE] * _WINDOW, _FFT_SIZE)
        magnitudes = np.abs(spectra[:, :-1])
        bands.append(magnitudes @ _BANDS / magnitudes.sum(axis=1, keepdims=True))
    return np.concatenate(bands)


def fwssnr_db(clean: np.ndarray, estimate: np.ndarray, rate_hz: int) -> float:
    if len(clean) < FRAME_SAMPLES + HOP_SAMPLES:
        raise NoScore("shorter than 600 samples")
    reference, scored = _band_magnitudes(clean), _band_magnitudes(estimate)
    snr_db = 10 * np.log10(reference**2 / np.maximum((reference - scored) ** 2, _EPSILON))
    by_frame = np.average(snr_db, axis=1, weights=reference**0.2)
    return float(np.clip(by_frame, *_FRAME_RANGE_DB).mean())


add(Metric("fwssnr", fwssnr_db, "fwSSNR", unit="dB", rate_hz=16000))
