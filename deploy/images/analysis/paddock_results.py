"""An IPython extension that also gives values as data: lists and dicts as JSON, tables by column, charts as points."""

import contextlib
import json
import math
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

from IPython.core.formatters import BaseFormatter, JSONFormatter
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

MOST_VALUES = 100_000  # a larger value is given only as text


def instance(value: object, module: str, name: str) -> bool:
    """It imports nothing, since a value of a module that was never imported cannot exist."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def as_json(value: object, otherwise: Callable[[object], Any] | None = None) -> Any:
    """Raises ValueError for what is too large, or has no form in JSON."""
    left = MOST_VALUES

    def convert(item: Any) -> Any:
        nonlocal left
        if (left := left - 1) < 0:
            raise ValueError("too many values")
        if instance(item, "numpy", "generic") or instance(item, "numpy", "ndarray"):
            item = item.tolist()
        if isinstance(item, float) and not math.isfinite(item):
            return None
        if item is None or isinstance(item, str | int | float):
            return item
        if isinstance(item, dict):
            return {key if isinstance(key, str) else str(key): convert(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [convert(each) for each in item]
        if item is getattr(sys.modules.get("pandas"), "NaT", None) or item is getattr(
            sys.modules.get("pandas"), "NA", None
        ):
            return None
        if hasattr(item, "isoformat"):
            return item.isoformat()
        if otherwise is None:
            raise ValueError("not JSON")
        return otherwise(item)

    return convert(value)


def table_of(value: Any) -> Any:
    if not instance(value, "pandas", "DataFrame") or value.size > MOST_VALUES:
        return None
    return as_json(value.to_dict(orient="list"), str)


def chart_of(value: object) -> Any:
    if not instance(value, "matplotlib.figure", "Figure"):
        return None
    from e2b_charts import chart_figure_to_dict

    return as_json(chart_figure_to_dict(value), lambda item: getattr(item, "value", str(item))) or None


class DataFormatter(BaseFormatter):
    """A value that cannot be given as data still has its other forms, so a failure here is no error of the cell."""

    extract: Callable[[object], Any]

    def __call__(self, value: object) -> Any:
        with warnings.catch_warnings(), contextlib.suppress(Exception):
            warnings.simplefilter("ignore")
            return self.extract(value)
        return None


class ContainerFormatter(JSONFormatter):
    def __call__(self, value: object) -> Any:
        if type(value) not in (list, dict):
            return super().__call__(value)
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            converted = as_json(value)
            json.dumps(converted, ensure_ascii=False).encode()
            return converted
        return None


def show_saved_images() -> None:
    """A picture that a cell saves to a path with Pillow is a result too. matplotlib's own saving is not."""
    from PIL import Image

    save = Image.Image.save

    def save_and_show(image: Image.Image, fp: Any, *args: Any, **kwargs: Any) -> None:
        save(image, fp, *args, **kwargs)
        if isinstance(fp, str | os.PathLike) and sys._getframe(1).f_globals.get("__name__") == "__main__":
            display(image)

    Image.Image.save = save_and_show
    Image.Image.show = lambda image, title=None: display(image)


def load_ipython_extension(shell: InteractiveShell) -> None:
    formats = shell.display_formatter
    formats.formatters["text/plain"].max_seq_length = 0
    formats.formatters["application/json"] = ContainerFormatter(parent=formats)
    for mime, extract in {
        "application/vnd.paddock.table+json": table_of,
        "application/vnd.paddock.chart+json": chart_of,
    }.items():
        formats.formatters[mime] = DataFormatter(parent=formats)
        formats.formatters[mime].extract = extract
    formats.active_types = formats.format_types
    show_saved_images()
