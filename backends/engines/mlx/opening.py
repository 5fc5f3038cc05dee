"""Opens a model folder with mlx-lm, lazily."""

import contextlib
from pathlib import Path
from typing import Any

from mlx_lm.utils import load_model

from backends.engines.mlx.model_classes import model_classes
from backends.formats.model_folder import ModelFolder


def open_lazily(path: Path) -> Any:
    older_form = _flat_rope(ModelFolder(path).config)
    # mlx-lm globs the path, which finds nothing under a folder with brackets in its name.
    with contextlib.chdir(path):
        return load_model(
            Path(),
            lazy=True,
            model_config=older_form,
            get_model_classes=model_classes,
            trust_remote_code=False,
        )[0]


def _flat_rope(config: dict[str, Any]) -> dict[str, Any]:
    """Many of mlx-lm's models ignore transformers 5's `rope_parameters`, and use a default."""
    rope = config.get("rope_parameters")
    if not isinstance(rope, dict) or "rope_theta" not in rope or "rope_theta" in config:
        return {}
    is_scaled = rope.get("rope_type", "default") != "default" and not config.get("rope_scaling")
    return {"rope_theta": rope["rope_theta"]} | ({"rope_scaling": rope} if is_scaled else {})
