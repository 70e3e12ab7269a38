"""Plots as SVG, in a wide form and in one for a phone."""

import io
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_STYLE: Any = {
    "text.parse_math": False,  # Labels are the user's text.
    "svg.hashsalt": "se_tf",  # Equal results give equal files.
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#999933")
_WIDTH_INCHES, _PHONE_INCHES = 10, 3.7


def svg(draw: Callable[..., None], what: Any, for_phone: bool = False) -> bytes:
    """A narrow plot, for a phone, has its panels one above the other."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text.
        size = (_PHONE_INCHES if for_phone else _WIDTH_INCHES, 1)
        figure, buffer = Figure(size, layout="constrained"), io.BytesIO()
        draw(figure, what)
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def is_narrow(figure: Figure) -> bool:
    return figure.get_figwidth() < _WIDTH_INCHES


def panels(figure: Figure, count: int, inches: float, **options: Any) -> Any:
    rows = count if is_narrow(figure) else 1
    figure.set_figheight(0.5 + rows * inches)
    figure.set_layout_engine("constrained", hspace=0.35 / inches if rows > 1 else 0.02)
    return figure.subplots(rows, count // rows, squeeze=False, **options).ravel()


def caption(figure: Figure, text: str) -> None:
    figure.supxlabel(textwrap.fill(text, 48 if is_narrow(figure) else 200), size=9)


def with_unit(title: str, unit: str) -> str:
    return f"{title}, {unit}" if unit else title
