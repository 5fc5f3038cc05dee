"""Models as /api/tags, /api/show and /api/ps describe them."""

import contextlib
import hashlib
import json
import math
import re
import time

from backends.common.units import parameters_text
from backends.formats.metadata import FILE_TYPES
from backends.protocol.failure import HomespunError
from desktop.api import model_files
from desktop.api.dialect import Json
from desktop.api.dialects.ollama.ndjson import time_text
from desktop.api.model_names import ollama_name
from desktop.api.served_models import ServedModels
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.pool import Occupant
from desktop.models.model import Model

_FOR_EVER_S = 2**63 / 1e9  # as Ollama writes it
_REASONS = re.compile(r"think|<\|channel", re.IGNORECASE)  # in a template


def tags(served: ServedModels) -> Json:
    """Without rerankers: Ollama has none, so its apps would offer them for chat."""
    models, listed = served.everything(), []
    for model in (each for each in models if each.kind in ("chat", "embedding")):
        with contextlib.suppress(HomespunError, OSError):  # it would not load either
            modified = {"modified_at": time_text(model_files.modified_at(model))}
            capabilities = {"capabilities": _capabilities(model)}
            listed.append(_entry(model, models, model.size) | modified | capabilities)
    return {"models": listed}


def running(served: ServedModels) -> Json:
    models, listed = served.everything(), []
    for occupant in served.pool.occupants():
        if occupant.state == "ready" and not occupant.runner.is_retired:
            with contextlib.suppress(HomespunError, OSError):  # its file has gone, and so will it
                listed.append(_running(occupant, models))
    return {"models": listed}


def show(served: ServedModels, model: Model) -> Json:
    """Apps size their prompts by the context given here, so it is the one that they would get."""
    details, context, defaults = _details(model), served.context_length(model), model.defaults
    family = details["family"]
    facts = {
        key: value for key, value in model_files.header_values(model).items() if _is_fact(value)
    }
    facts.pop("tokenizer.chat_template", None)
    facts |= {"general.architecture": family, f"{family}.context_length": context}
    template = ""
    if model.kind == "chat":
        config = model_files.config_of(model)
        template = config.template or ""
        facts["general.parameter_count"] = config.parameters
        facts[f"{family}.embedding_length"] = config.width
    parameters = [
        *([("num_ctx", context)] if context else []),
        *((name.replace("repetition", "repeat"), value) for name, value in defaults.sampling),
        *(("stop", stop) for stop in defaults.stop),
    ]
    lines = [f"{name:<30} {json.dumps(value, ensure_ascii=False)}" for name, value in parameters]
    return {
        "modelfile": "".join(
            f"{line}\n" for line in [f"FROM {model.name}", *map("PARAMETER {}".format, lines)]
        ),
        "parameters": "\n".join(lines),
        "template": template,
        **({"system": defaults.system_prompt} if defaults.system_prompt else {}),
        "details": details,
        "model_info": facts,
        "capabilities": _capabilities(model),
        "modified_at": time_text(model_files.modified_at(model)),
    }


def digest(*identity: object) -> str:
    """Not of the contents, which would take minutes. It changes when they do."""
    return hashlib.sha256(ascii(identity).encode()).hexdigest()


def _entry(model: Model, models: list[Model], size: int) -> Json:
    name = ollama_name(model, models)
    return {
        "name": name,
        "model": name,
        "size": size,
        "digest": digest(model.identity, model_files.modified_at(model)),
        "details": _details(model),
    }


def _running(occupant: Occupant, models: list[Model]) -> Json:
    runner, left_s = occupant.runner, occupant.unloads_in_s
    size, on_gpu = runner.system_bytes, runner.gpu_bytes
    if isinstance(runner, ChatRunner):
        info = runner.info
        context: int | None = info.context
        size = max(size, on_gpu) if info.device == "metal" else size + on_gpu
        on_gpu = size if on_gpu and info.gpu_layers >= info.layers else on_gpu
    else:
        context = model_files.search_context(runner.model)
    return _entry(runner.model, models, size) | {
        "expires_at": time_text(time.time() + (_FOR_EVER_S if left_s is None else left_s)),
        "size_vram": on_gpu,
        "context_length": context or 0,
    }


def _details(model: Model) -> Json:
    if model.kind == "chat":
        config = model_files.config_of(model)
        family, size = config.architecture, parameters_text(config.parameters)
        quantisation = config.quantisation
    else:
        values = model_files.header_values(model)
        family, size = str(values.get("general.architecture")), values.get("general.size_label", "")
        number = values.get("general.file_type")
        quantisation = next((name for name, n in FILE_TYPES.items() if n == number), "")
    return {
        "parent_model": "",
        "format": "safetensors" if model.engine == "mlx" else "gguf",
        "family": family,
        "families": [family],
        "parameter_size": str(size),
        "quantization_level": model.quantisation or quantisation or "unknown",
    }


def _capabilities(model: Model) -> list[str]:
    """Any chat model is offered tools, if need be in a form that is not its own."""
    if model.kind != "chat":
        return ["embedding" if model.kind == "embedding" else "rerank"]
    has = {
        "completion": True,
        "tools": True,
        "insert": model_files.fills_in_the_middle(model),
        "vision": model_files.supports_vision(model),
        "thinking": _REASONS.search(model_files.config_of(model).template or ""),
    }
    return [name for name, is_there in has.items() if is_there]


def _is_fact(value: object) -> bool:
    return isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
