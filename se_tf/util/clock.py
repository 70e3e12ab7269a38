"""Times within a recording, as people write them: 83.5, 1:23.5 or 0:01:23.5."""

import re


def seconds_in(text: str) -> float | None:
    """Returns None for text that is no such time."""
    match = re.fullmatch(r"(?:(?:(\d{1,6}):)?(\d{1,6}):)?(\d{1,9}(?:[.,]\d*)?)", text.strip())
    if not match:
        return None
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
    is_valid = (seconds < 60 or not match[2]) and (minutes < 60 or not match[1])
    return 3600 * hours + 60 * minutes + seconds if is_valid else None


def text_of(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    hours = f"{minutes // 60}:{minutes % 60:02d}" if minutes >= 60 else str(minutes)
    return f"{hours}:{tenths / 10:04.1f}".removesuffix(".0")
