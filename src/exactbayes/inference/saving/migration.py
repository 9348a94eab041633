"""The fields of an earlier version of the format, as those of the present one."""

from typing import Any

import numpy as np


def migrated(saved: dict[str, Any], version: int) -> dict[str, Any]:
    return _from_version_1(saved) if version == 1 else saved


def _from_version_1(saved: Any) -> dict[str, Any]:
    """It has no scatter and no record of its files, and it names every column of its table."""
    kept = {name: x for name, x in saved.items() if name != "table_columns"}
    return kept | {
        "prior": _within(saved["prior"]),
        "scatter": None,
        "files": [],
        "other_rows": bool(np.any(saved["statistics"]["n"])),
    }


def _within(node: Any) -> Any:
    """A prior may hold whole posteriors, at any depth."""
    if isinstance(node, list):
        return list(map(_within, node))
    if not isinstance(node, dict):
        return node
    if node.get("kind") == "marginal":
        return node | {"of": _from_version_1(node["of"])}
    return {name: _within(x) for name, x in node.items()}
