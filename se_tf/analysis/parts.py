"""Divides utterances by their SNR or their noise. Each part is a mask of the rows."""

import numpy as np

from se_tf.scoring import report


def snr_bands(snr_db: np.ndarray) -> dict[str, np.ndarray]:
    width = report.SNR_BAND_DB
    bands = np.floor(snr_db.round(2) / width) * width + 0  # Not -0.
    lows = np.unique(bands[~np.isnan(bands)])
    return {f"{low:g} to {low + width:g}".replace("-", "−"): bands == low for low in lows}


def noise_kinds(folders: np.ndarray) -> dict[str, np.ndarray]:
    kinds = [set(text.split("|")) - {""} for text in folders.tolist()]
    return {
        kind: np.array([kind in of_row for of_row in kinds]) for kind in sorted(set().union(*kinds))
    }
