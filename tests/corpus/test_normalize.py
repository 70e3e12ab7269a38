import numpy as np
import pytest
import soundfile

from se_tf.corpus.importers import normalize
from tests.helpers import hiss, level_db, run_here, write

SCRIPT = "bin/normalize_noise_audio.py"


def tone(hz, seconds, rate):
    return 0.1 * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)


def test_noise_for_a_full_band_model_keeps_its_top(tmp_path, capsys):
    write(tmp_path / "from/a.wav", np.pad(tone(15000, 3, 44100), 22050), 44100)
    flags = ["--from_dir", tmp_path / "from", "--to_dir", tmp_path / "to", "--max_sec", 2]
    run_here(capsys, SCRIPT, *flags).check()
    assert "0 done earlier" in run_here(capsys, SCRIPT, *flags, "--model_rate_hz=48000").check().out
    for part in "0_a.wav", "1_a.wav":
        samples, rate = soundfile.read(tmp_path / "to" / part)
        assert rate == 48000 and len(samples) == pytest.approx(72000, abs=960)
        assert abs(np.fft.rfft(samples, rate)).argmax() == 15000


def test_a_tree_is_split_resampled_trimmed_and_resumed(tmp_path, capsys):
    source, target = tmp_path / "from", tmp_path / "to"
    write(source / "a/rain.WAV", np.stack([tone(440, 5, 44100)] * 2, 1), 44100)
    write(
        source / "gap.flac",
        np.concatenate([np.zeros(32000), np.pad(hiss(0, 20000), 6000)]),
        subtype="PCM_16",
    )
    (source / "a/rain.raw").write_bytes(
        (tone(1000, 1.5, 48000) * 32768).astype("<i2").tobytes() + b"x"
    )
    (source / "bad.wav").write_text("no audio")
    flags = ["--from_dir", source, "--to_dir", target, "--max_sec", 2, "--raw_sample_rate", 48000]
    result = run_here(capsys, SCRIPT, *flags)
    assert "bad.wav: not audio" in result.refusal()
    assert "1 failed" in result.out and "5 part(s)" in result.out and "1 dropped" in result.out
    parts = {p.relative_to(target).as_posix(): soundfile.read(p) for p in target.rglob("*.wav")}
    lengths = {name: len(samples) for name, (samples, _) in parts.items()}
    expected = {f"a/{n}_rain.WAV.wav": 26667 for n in range(3)} | {"a/0_rain.raw.wav": 24000}
    assert lengths == pytest.approx(expected | {"1_gap.wav": 20160}, abs=1)
    for samples, rate in parts.values():
        assert rate == 16000 and 20 * np.log10(abs(samples).max()) == pytest.approx(-0.1, abs=0.01)
    assert abs(np.fft.rfft(parts["a/0_rain.raw.wav"][0], 16000)).argmax() == 1000

    (source / "bad.wav").unlink()
    (target / "1_gap.wav").unlink()
    write(source / "a/rain.WAV", tone(440, 1.5, 8000), 8000)
    untouched = (target / "a/0_rain.raw.wav").stat().st_mtime_ns
    assert "1 done earlier" in run_here(capsys, SCRIPT, *flags).check().out
    assert (target / "a/0_rain.raw.wav").stat().st_mtime_ns == untouched
    assert sorted(p.name for p in target.rglob("*.wav")) == [
        "0_rain.WAV.wav",
        "0_rain.raw.wav",
        "1_gap.wav",
    ]


def test_both_steps_can_be_turned_off(tmp_path, capsys):
    samples = np.pad(hiss(0, 20000), 6000)
    write(tmp_path / "from/a.wav", samples)
    flags = ["--from_dir", tmp_path / "from", "--nonormalize", "--trim", "False", "--to_dir"]
    run_here(capsys, SCRIPT, *flags, tmp_path / "to").check()
    np.testing.assert_allclose(soundfile.read(tmp_path / "to/0_a.wav")[0], samples, atol=1e-4)
    assert "separate folders" in run_here(capsys, SCRIPT, *flags, tmp_path / "from/to").refusal()


def test_a_quiet_part_with_a_bang_is_compressed():
    samples = hiss(0, 160000, 0.002)
    samples[8000:8160] = tone(500, 0.01, 16000) * 9
    result = normalize.normalized(samples)
    assert level_db(result[16000:]) > level_db(samples[16000:]) + 12 and abs(result).max() < 0.99


def test_only_a_files_own_parts_are_ever_replaced(tmp_path, capsys):
    def run(day):
        flags = ["--from_dir", tmp_path / day, "--to_dir", tmp_path / "to", "--max_sec", 2]
        return run_here(capsys, SCRIPT, *flags)

    def parts():
        return {path.name: path.read_bytes() for path in (tmp_path / "to").glob("*.wav")}

    write(tmp_path / "monday/rec.wav", hiss(0, 60000))
    write(tmp_path / "tuesday/rec.wav", hiss(1, 20000))
    run("monday").check()
    before = parts()
    assert "made from another file" in run("tuesday").refusal() and parts() == before
    (tmp_path / "monday").rename(tmp_path / "moved")
    assert "1 done earlier" in run("moved").check().out
    write(tmp_path / "moved/rec.flac", hiss(2, 20000), subtype="PCM_16")
    run("moved").check()
    assert sorted(parts()) == ["0_rec.flac.wav", "0_rec.wav.wav", "1_rec.wav.wav"]
