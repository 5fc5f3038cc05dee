"""How many tokens a second to expect, from a model's shape and this computer's measured rates."""

from backends.formats.model_config import ModelConfig
from backends.planning.memory_plan import Plan
from backends.protocol.results import Rates

_NOTABLE_SHARE = 0.03


def formats_to_time(config: ModelConfig) -> list[str]:
    return sorted(name for name, share in config.formats.items() if share >= _NOTABLE_SHARE)


def tokens_per_second(config: ModelConfig, plan: Plan, cpu: Rates, gpu: Rates, depth: int) -> float:
    """With `depth` tokens in the chat. A step reads each weight that it uses once."""
    cpu_byte_s, gpu_byte_s = _seconds_per_byte(config, cpu), _seconds_per_byte(config, gpu)
    seconds = (config.other_bytes - config.lookup_bytes) * (
        gpu_byte_s if plan.gpu_layers else cpu_byte_s
    )
    for from_end, layer in enumerate(reversed(config.layers), 2):
        rates, byte_s = (gpu, gpu_byte_s) if from_end <= plan.gpu_layers else (cpu, cpu_byte_s)
        index = len(config.layers) + 1 - from_end
        experts = layer.expert_bytes * config.expert_share
        seconds += (
            rates.layer_s
            + (layer.weight_bytes - layer.expert_bytes + 2 * layer.state_bytes) * byte_s
            + experts * (cpu_byte_s if index < plan.experts_on_cpu else byte_s)
            + min(depth, layer.window or depth)
            * (layer.attention_width * rates.attention_s + layer.token_bytes * rates.cache_byte_s)
        )
    return 1 / seconds


def _seconds_per_byte(config: ModelConfig, rates: Rates) -> float:
    timed = {name: share for name, share in config.formats.items() if name in rates.byte_s}
    return sum(rates.byte_s[name] * share for name, share in timed.items()) / sum(timed.values())
