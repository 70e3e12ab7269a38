"""Settings as flags spell them. A range is two flags, and a list is one, with commas."""

import json
import logging
import shlex
from collections.abc import Mapping
from typing import Any

from se_tf.util.sections import Declared, Values, as_json

log = logging.getLogger(__name__)

ByFlag = dict[str, Any]


def flag_names(pattern: str) -> list[str]:
    """Returns the two flags of a range, the one of another setting, or none."""
    names = dict.fromkeys(pattern.replace("{}", end) for end in ("min", "max"))
    return list(filter(None, names))


def assembled(
    flags: Mapping[str, Any], patterns: Mapping[str, str], fallback: Mapping[str, Any]
) -> Values:
    """Returns the settings that the flags give. `patterns` holds each key's flag.

    A range of which only one end is given takes the other from `fallback`.
    """
    values = {}
    for key, pattern in patterns.items():
        names = flag_names(pattern)
        if not any(name in flags for name in names):
            continue
        if len(names) == 1:
            values[key] = flags[pattern]
        elif all(flags.get(name) is None for name in names):
            values[key] = None
        else:
            values[key] = _range(flags, names, fallback.get(key) or (0.0, 0.0))
    return values


def _range(flags: Mapping[str, Any], names: list[str], fallback: Any) -> tuple[float, float]:
    low, high = map(flags.get, names, fallback)
    if low <= high:
        return low, high
    # An end that was asked for is never passed because of one that was not.
    asked = [flags[name] for name in names if name in flags]
    ordered = min(asked), max(asked)
    log.warning("--%s=%g is above --%s=%g; using %g..%g.", names[0], low, names[1], high, *ordered)
    return ordered


def by_flag(values: Mapping[str, Any], declared: Mapping[str, Declared]) -> ByFlag:
    """Returns the flags that give these values. One that another replaces is left out."""
    replaced = {about.replaces for key, about in declared.items() if values.get(key) is not None}
    flags: ByFlag = {}
    for key, about in declared.items():
        value = as_json(values.get(key))
        if about.flag and value not in (None, []) and key not in replaced:
            if about.setting.is_range:
                flags |= zip(flag_names(about.flag), value, strict=True)
            else:
                flags[about.flag] = ",".join(map(str, value)) if isinstance(value, list) else value
    return flags


def line(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no{name}"
    text = str(value)
    is_plain = not any(mark in text for mark in ("\\", " --", " #", "$")) and text == text.strip()
    is_plain = is_plain and not text.startswith(("'", '"'))
    return f"--{name}={text if is_plain else shlex.quote(text)}"


def flagfile(values: Mapping[str, Any], declared: Mapping[str, Declared]) -> str:
    """Returns a flagfile with a heading for each group."""
    paragraphs = []
    for group in dict.fromkeys(about.group for about in declared.values()):
        flags = by_flag(values, {key: x for key, x in declared.items() if x.group == group})
        if flags:
            paragraphs.append("\n".join([f"# {group}", *map(line, flags, flags.values()), ""]))
    return "\n".join(paragraphs)


def read_flagfile(text: str) -> ByFlag:
    """Reads what `flagfile` writes. Flagfiles that people write are for `cli.arguments`."""
    flags: ByFlag = {}
    for entry in (entry[2:] for entry in map(str.strip, text.splitlines()) if entry[:2] == "--"):
        name, has_value, value = entry.partition("=")
        if not has_value:
            flags[name.removeprefix("no")] = not name.startswith("no")
        elif value.startswith(("'", '"')):
            flags[name] = " ".join(shlex.split(value))
        else:
            try:
                flags[name] = json.loads(value)
            except ValueError:
                flags[name] = value
    return flags
