"""Importing what only some users install."""

import importlib
from typing import Any


def require(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as missing:
        raise ModuleNotFoundError(
            f"this needs {package}, which is an extra. Install it with: pip install {package}"
        ) from missing
