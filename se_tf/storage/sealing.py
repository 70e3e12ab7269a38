"""A checksum inside the file that it covers, for formats that have none of their own."""

import hashlib
import re

_MARK = b"se_tf-sha256:"
BLANK = _MARK.decode() + 64 * "0"  # A writer stores this text anywhere in the file.
_SEAL = re.compile(_MARK + rb"[0-9a-f]{64}")


def sealed(content: bytes) -> bytes:
    """Fills in the seal. Content without one is returned as it is."""
    blank = _SEAL.sub(BLANK.encode(), content)
    return blank.replace(BLANK.encode(), _MARK + hashlib.sha256(blank).hexdigest().encode())


def is_sealed(content: bytes) -> bool:
    """Whether it has a seal, and that is right."""
    return bool(_SEAL.search(content)) and sealed(content) == content
