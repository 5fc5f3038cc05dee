"""mlx-lm's classes for a model, and ours for Idefics3, whose Llama it cannot find by itself."""

import re
from typing import Any

from mlx_lm.models import llama
from mlx_lm.utils import _get_classes

from backends.formats import idefics3
from backends.formats.convertible import rope_settings

# transformers' name for the language model, and that in folders which mlx-vlm has quantised.
_PREFIX = re.compile(r"^(model\.text_model|language_model)\.")


def model_classes(config: dict[str, Any]) -> tuple[Any, Any]:
    if idefics3.is_idefics3(config) and idefics3.text_config(config)["model_type"] == "llama":
        return _NestedLlama, _NestedArgs
    model, arguments = _get_classes(config)
    return model, arguments


class _NestedArgs:
    @staticmethod
    def from_dict(config: dict[str, Any]) -> Any:
        text = {"tie_word_embeddings": False} | idefics3.text_config(config)
        rope = rope_settings(text)
        rotary = {"rope_theta": rope["rope_theta"], "rope_scaling": rope}
        return llama.ModelArgs.from_dict(text | rotary)


class _NestedLlama(llama.Model):  # type: ignore[misc]
    def sanitize(self, weights: dict[str, Any]) -> Any:
        own = {
            _PREFIX.sub("" if "lm_head." in name else "model.", name): weight
            for name, weight in weights.items()
            if not idefics3.is_vision_tensor(name)
        }
        return super().sanitize(own)
