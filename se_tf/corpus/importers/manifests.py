"""Reads the lists of NeMo, Lhotse, Kaldi and Common Voice. Nothing that they hold is ever run."""

import csv
import dataclasses
import gzip
import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from se_tf.corpus import foreign, tables
from se_tf.util.errors import InputError

# Kaldi's LibriSpeech recipe lists its files so. We read FLAC ourselves.
_FLAC_COMMAND = re.compile(r"(?:\S*/)?flac(?: +-[cds]+)+ +([^\s|;&$`-][^\s|;&$`]*) *\|")
_NEMO_SIDES = (
    ("clean_filepath", "noisy_filepath"),
    ("target_filepath", "input_filepath"),
    ("audio_filepath", ""),
)


@dataclasses.dataclass(frozen=True)
class Item:
    """One utterance of a list. With a `fault`, it cannot be used, and `name` only identifies it."""

    name: str  # Its file, as the list writes it.
    labels: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    start_s: float = 0.0
    end_s: float = math.inf
    channel: int = -1
    noisy_name: str = ""
    fault: str = ""


def read(path: Path) -> list[Item]:
    readers = {
        foreign.KALDI: _kaldi,
        foreign.COMMON_VOICE: _common_voice,
        foreign.NEMO_OR_LHOTSE: _json_lines,
    }
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if not (kind := foreign.kind_of(path)):
        foreign.refuse(path)
        raise InputError(
            f"{path}: not a list that se_tf knows. Name a .json or .jsonl file of NeMo or Lhotse, "
            "a folder with Kaldi's wav.scp, or a .tsv file of Common Voice."
        )
    if not (items := list(readers[kind](path))):
        raise InputError(f"{path}: lists no audio. Check the file.")
    return items


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yields the place and the text of each line that is not empty."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if number > tables.MAX_ROWS:
                    raise InputError(f"{path}: more than {tables.MAX_ROWS:,} lines. Use a part.")
                if line.strip():
                    yield f"{path}, line {number}", line.rstrip("\r\n")
    except (UnicodeDecodeError, gzip.BadGzipFile, EOFError):
        raise InputError(f"{path}: not UTF-8 text, or damaged. Write or copy it again.") from None


def _json_lines(path: Path) -> Iterator[Item]:
    for place, line in _lines(path):
        try:
            record = json.loads(line)
            yield _lhotse(record) if str(record.get("type")).endswith("Cut") else _nemo(record)
        except (ValueError, KeyError, TypeError, AttributeError, IndexError, StopIteration):
            raise InputError(
                f"{place}: neither an utterance of NeMo nor a cut of Lhotse. Name a manifest with "
                "one of those on each line."
            ) from None


def _nemo(record: Mapping[str, Any]) -> Item:
    clean, noisy = next(sides for sides in _NEMO_SIDES if sides[0] in record)
    if not all(isinstance(record.get(key, ""), str) for key in (clean, noisy)):
        return Item(str(record[clean]), fault="its channels are separate files. Keep one of them.")
    start_s = float(record.get("offset") or 0)
    labels = {
        key: x
        for key, x in record.items()
        if isinstance(x, str | int | float) and not key.endswith("filepath")
    }
    labels["transcript"] = labels.pop("text", "")
    labels["speaker"] = labels.pop("speaker_id", labels.get("speaker", ""))
    end_s = start_s + float(record.get("duration") or math.inf)
    return Item(record[clean], labels, start_s, end_s, noisy_name=record.get(noisy, ""))


def _lhotse(cut: Mapping[str, Any]) -> Item:
    if "recording" not in cut:
        return Item(cut["id"], fault=f"a {cut['type']} has no file of its own. Use cuts of files.")
    target = (cut.get("custom") or {}).get("target_recording")
    recordings = [target, cut["recording"]] if target else [cut["recording"]]
    channels = cut["channel"] if isinstance(cut["channel"], list) else [cut["channel"]]
    sources: list[Any] = [
        next((s for s in x["sources"] if set(channels) <= set(s["channels"])), {})
        for x in recordings
    ]
    if any(recording.get("transforms") for recording in recordings):
        return Item(cut["id"], fault="Lhotse transforms it as it reads. Use the plain cuts.")
    if any(source.get("type") != "file" for source in sources):
        return Item(cut["id"], fault="its audio is not one file. Save the cuts' audio as files.")
    held, start_s, end_s = (
        sources[0]["channels"],
        float(cut["start"]),
        float(cut["start"] + cut["duration"]),
    )
    if len(channels) not in (1, len(held)):
        return Item(cut["id"], fault="it takes only some channels of its file. Use mono cuts.")
    said = sorted(cut.get("supervisions") or (), key=lambda part: part["start"])
    labels = {}
    if all(
        part["start"] > -1e-3 and part["start"] + part["duration"] < cut["duration"] + 1e-3
        for part in said
    ):
        labels["transcript"] = " ".join(filter(None, (part.get("text") for part in said)))
    for column, key in ("speaker", "speaker"), ("sex", "gender"):
        if len(values := {part.get(key) for part in said}) == 1:
            labels[column] = values.pop() or ""
    channel = held.index(channels[0]) if len(channels) < len(held) else -1
    return Item(
        sources[0]["source"],
        labels,
        start_s,
        end_s,
        channel,
        sources[1]["source"] if target else "",
    )


def _kaldi_table(path: Path) -> dict[str, str]:
    lines = (line.split(None, 1) for _, line in _lines(path)) if path.is_file() else ()
    return {words[0]: "".join(words[1:]).strip() for words in lines}


def _kaldi(path: Path) -> Iterator[Item]:
    folder = path if path.is_dir() else path.parent
    files = _kaldi_table(path if path.suffix == ".scp" else folder / "wav.scp")
    segments, speakers, texts, sexes = (
        _kaldi_table(folder / name) for name in ("segments", "utt2spk", "text", "spk2gender")
    )
    for utterance, text in (segments or {name: f"{name} 0 -1" for name in files}).items():
        try:
            recording, start, end, *channel = text.split()
            times = float(start), math.inf if float(end) == -1 else float(end)
            name, number = files[recording], int(channel[0]) if channel else -1
        except (ValueError, KeyError):
            raise InputError(
                f"{folder / 'segments'}: {utterance} needs a recording of wav.scp, a start and an "
                "end. Correct its line."
            ) from None
        if plain := _FLAC_COMMAND.fullmatch(name):
            name = plain[1]
        if name.endswith("|") or re.search(r"\.ark:\d+$", name):
            cause = "wav.scp gives a command or an archive, and se_tf runs nothing. List files."
            yield Item(utterance, fault=cause)
        else:
            speaker = speakers.get(utterance, "")
            labels = {
                "transcript": texts.get(utterance, ""),
                "speaker": speaker,
                "sex": sexes.get(speaker, ""),
            }
            yield Item(name, labels, *times, number)


def _common_voice(path: Path) -> Iterator[Item]:
    """Its quotes belong to the sentences, and need not be balanced."""
    for row in csv.DictReader(
        (line for _, line in _lines(path)), delimiter="\t", quoting=csv.QUOTE_NONE
    ):
        labels = {
            name: row.get(name) or ""
            for name in ("age", "accent", "accents", "locale")
            if name in row
        }
        labels |= {"transcript": row.get("sentence") or "", "speaker": row["client_id"]}
        labels["sex"] = (
            (row.get("gender") or "").removesuffix("_masculine").removesuffix("_feminine")
        )
        name = row["path"] or ""
        yield Item(name if Path(name).suffix else f"{name}.mp3", labels)
