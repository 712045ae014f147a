"""The templates. Every value is escaped, but for the page's own script and the SVG that matplotlib has escaped."""

import base64
import hashlib
import math
from functools import cache

import jinja2

from wattbench.analysis import text
from wattbench.analysis.report import strokes


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"word": text.word, "count": text.count, "sha256": _sha256, **strokes.FILTERS}
    environment.tests["finite"] = math.isfinite
    environment.globals |= {"zip": zip, "SHAPES": strokes.SHAPES, "SIZES": strokes.SIZES}
    return environment


def _sha256(script: str) -> str:
    """By this the page's policy knows the one script that may run."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)
