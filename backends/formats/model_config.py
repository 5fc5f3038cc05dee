"""A model's shape, as far as it decides memory and speed, and its default settings."""

from dataclasses import dataclass, field, replace

CACHE_VALUE_BYTES = 2
STATE_VALUE_BYTES = 4


@dataclass(frozen=True)
class Layer:
    weight_bytes: int
    token_bytes: int  # KV cache bytes for each token
    window: int = 0  # sliding window, in tokens; 0 is full attention
    state_bytes: int = 0  # recurrent state, for each slot
    expert_bytes: int = 0  # the part of the weights that is a mixture of experts
    attention_width: int = 0  # multiplications for each token attended to

    def step_bytes(self, expert_share: float) -> float:
        return self.weight_bytes - self.expert_bytes * (1 - expert_share)

    def scaled(self, scale: float) -> "Layer":
        weights, experts = round(self.weight_bytes * scale), round(self.expert_bytes * scale)
        return replace(self, weight_bytes=weights, expert_bytes=experts)


@dataclass(frozen=True)
class ModelConfig:
    architecture: str
    quantisation: str
    trained_context: int
    width: int
    vocabulary_size: int
    layers: tuple[Layer, ...]
    other_bytes: int  # embeddings and the output layer
    template: str | None = None
    sampling: dict[str, float] = field(default_factory=dict)
    end_tokens: tuple[int, ...] = ()
    parameters: int = 0
    lookup_bytes: int = 0  # the part of `other_bytes` that a step does not multiply by
    expert_share: float = 1.0  # of the experts, those used for each token
    # The share of the weights in each number format: `ggml-N` for a ggml type, or `mlx-BITS`.
    formats: dict[str, float] = field(default_factory=dict)
    has_vision: bool = False
    head_divisor: int = 1  # what every count of heads is a multiple of; known for folders only
    prediction_layers: int = 0  # multi-token prediction blocks after `layers`
    head: Layer | None = None  # that block, if there is just one and the file has its weights
    projector_bytes: int = 0  # the weights that encode pictures
    picture_batch: int = 0  # the tokens of a picture that must share one pass
    limits_mlx_cache: bool = False  # attention sinks or shared KV layers

    @property
    def is_mlx(self) -> bool:
        return any(name.startswith("mlx-") for name in self.formats)

    @property
    def can_quantise_cache(self) -> bool:
        return not (self.is_mlx and self.limits_mlx_cache)

    @property
    def weight_bytes(self) -> int:
        return self.other_bytes + sum(layer.weight_bytes for layer in self.layers)

    @property
    def step_bytes(self) -> float:
        """The weights that one token is multiplied by."""
        layers = sum(layer.step_bytes(self.expert_share) for layer in self.layers)
        return max(1, layers + self.other_bytes - self.lookup_bytes)

    def requantised(self, size: int, quantisation: str, number_format: str) -> "ModelConfig":
        """The same model in another quantisation, without reading that file's header."""
        scale = size / max(1, self.weight_bytes)
        return replace(
            self,
            quantisation=quantisation,
            layers=tuple(layer.scaled(scale) for layer in self.layers),
            head=self.head and self.head.scaled(scale),
            other_bytes=round(self.other_bytes * scale),
            lookup_bytes=round(self.lookup_bytes * scale),
            formats={number_format: 1.0},
        )
