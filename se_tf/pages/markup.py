"""Fills the templates in `templates/`. Every value is escaped, so a user's text stays text."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from se_tf.storage import atomic


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def write(path: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    atomic.write_text(path, environment.get_template(template).render(values))
