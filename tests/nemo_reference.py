"""Run by a Python that has NeMo: saves its models with random weights, and what they output."""

import sys
from pathlib import Path

import numpy as np
import torch
from nemo.collections.audio.models import enhancement
from omegaconf import OmegaConf

from se_tf import models
from se_tf.models import nemo
from tests import signals

AUDIO = "nemo.collections.audio."
BRIDGE = AUDIO + "parts.submodules.schroedinger_bridge."
TRANSFORM = {"fft_length": 510, "hop_length": 128, "magnitude_power": 0.5, "scale": 0.33}


def config(name, widths, blocks):
    model = {
        "sample_rate": 16000,
        "normalize_input": True,
        "encoder": {"_target_": AUDIO + "modules.transforms.AudioToSpectrogram", **TRANSFORM},
        "decoder": {
            "_target_": AUDIO + "modules.transforms.SpectrogramToAudio",
            **{key: f"${{model.encoder.{key}}}" for key in TRANSFORM},
        },
        "estimator": {
            "_target_": AUDIO
            + "parts.submodules.ncsnpp.SpectrogramNoiseConditionalScoreNetworkPlusPlus",
            "in_channels": 2 if name == "sb" else 1,
            "conditioned_on_time": name == "sb",
            "channels": widths,
            "num_res_blocks": blocks,
            "pad_time_to": 64,
            "pad_dimension_to": 0,
        },
    }
    if name == "cr":
        model["loss"] = {"_target_": AUDIO + "losses.MSELoss"}
    else:
        model["loss_encoded"] = {"_target_": AUDIO + "losses.MSELoss", "ndim": 4}
        model["loss_time"] = {"_target_": AUDIO + "losses.MAELoss"}
        model["loss_time_weight"] = 1e-3
        model["estimator_output"] = "data_prediction"
        model["noise_schedule"] = {
            "_target_": BRIDGE + "SBNoiseScheduleVE",
            "k": 2.4,
            "c": 0.5,
            "time_min": 1e-4,
        }
        model["sampler"] = {
            "_target_": BRIDGE + "SBSampler",
            "process": "sde",
            "num_steps": 3,
            "time_min": 1e-4,
        }
    return OmegaConf.create({"model": model})


def build(name, widths, blocks):
    kinds = {
        "cr": enhancement.PredictiveAudioToAudioModel,
        "sb": enhancement.SchroedingerBridgeAudioToAudioModel,
    }
    return kinds[name](config(name, widths, blocks).model)


def golden_summary(name, shape):
    """`signals.summary` of what NeMo's network makes of the golden weights and signals."""
    model = build(name, *shape).eval()
    for key, weight in model.estimator.named_parameters(prefix="estimator"):
        [(our_name, array)] = nemo.weights_of({key: weight.numpy()}, models.spec(name)).items()
        golden = signals.golden_weights({our_name: array.shape})[our_name]
        weight.copy_(torch.from_numpy(golden.transpose((3, 2, 0, 1) if golden.ndim == 4 else None)))
    pair = np.stack([signals.NOISY[:5120], signals.CLEAN[:5120]])
    spectra, frames = model.encoder(input=torch.tensor(pair / abs(pair[0]).max()).float()[:, None])
    y, x = spectra.split(1)
    inputs = {"input": y}
    if name == "sb":
        inputs = {
            "input": torch.cat([(13 * x + 5 * y) / 18, y], 1),
            "condition": torch.tensor([0.5]),
        }
    estimate, _ = model.estimator(input_length=frames[:1], **inputs)
    return signals.summary(torch.view_as_real(estimate[0]))


def save(name, folder):
    torch.manual_seed(0)
    shape = ([128, 128, 256, 256, 256], 3)
    model = build(name, *shape).eval()
    for key, weight in model.estimator.named_parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=weight[0].numel() ** -0.5)
        elif not key.endswith(".W"):
            torch.nn.init.normal_(weight, mean=float(key.endswith("weight")), std=0.1)
    model.save_to(str(folder / f"{name}.nemo"))
    lightning = {"state_dict": model.state_dict(), "hyper_parameters": {"cfg": model.cfg}}
    torch.save(lightning, folder / f"{name}.ckpt")
    OmegaConf.save(config(name, *shape), folder / f"{name}.yaml")

    noisy = torch.from_numpy(np.load(folder / "noisy.npy"))[None, None]
    spectrogram, frames = model.encoder(input=noisy)
    if name == "sb":
        both = torch.cat([0.7 * spectrogram, spectrogram], dim=1)
        estimate, _ = model.estimator(
            input=both, input_length=frames, condition=torch.tensor([0.37])
        )
        torch.randn_like = torch.zeros_like  # Leaves the sampler's deterministic part.
    else:
        estimate, _ = model.estimator(input=spectrogram, input_length=frames)
    waveform, _ = model(input_signal=noisy)
    np.savez(
        folder / f"{name}.npz",
        estimate=torch.view_as_real(estimate[0]),
        waveform=waveform[0, 0],
        golden=golden_summary(name, shape),
    )


if __name__ == "__main__":
    with torch.no_grad():
        for model_name in ("cr", "sb"):
            save(model_name, Path(sys.argv[1]))
