"""Whether tensorflow-io can be used, found out without importing it or TensorFlow."""

import importlib.metadata

from se_tf.util.errors import InputError

_REMEDY = 'Run pip install ".[io]" in a new environment, or drop the flag.'


def check_installed() -> None:
    versions: dict[str, str | None] = {}
    for package in ("tensorflow-io", "tensorflow"):
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = None
    if not (versions["tensorflow"] or "").startswith("2.16."):
        raise InputError(
            "--audio_decoder=tfio: tensorflow-io's native ops load only on TensorFlow 2.16, and "
            f"this is {versions['tensorflow']}. {_REMEDY}"
        )
    if versions["tensorflow-io"] is None:
        raise InputError(f"--audio_decoder=tfio: tensorflow-io is not installed. {_REMEDY}")
