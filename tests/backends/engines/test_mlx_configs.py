import json

import pytest

from tests.support import architectures
from tests.support.data import needs_mlx

_LINEAR = {"rope_type": "linear", "factor": 4.0}


@needs_mlx
@pytest.mark.parametrize("scaling", [None, _LINEAR])
def test_rope_settings_in_transformers_5s_form_give_the_same_logits(tmp_path, scaling):
    import mlx.core as mx

    from backends.engines.mlx.opening import open_lazily

    def logits(**rope):
        (path / "config.json").write_text(json.dumps(config | rope))
        return open_lazily(path)(mx.array([list(range(1, 30))]))[0, -1].tolist()

    path = architectures.build("llama", "mlx", tmp_path)
    config = json.loads((path / "config.json").read_text())
    config = {key: value for key, value in config.items() if not key.startswith("rope_")}
    newer = logits(rope_parameters={"rope_theta": 50.0, **(scaling or {"rope_type": "default"})})
    assert newer == logits(rope_theta=50.0, rope_scaling=scaling) != logits()
