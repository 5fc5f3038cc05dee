"""What Ollama and Jan keep beside a model's weights comes with it."""

import base64
import json
from contextlib import closing
from pathlib import Path

import platformdirs
import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Notice
from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from desktop.api.access import Access
from desktop.api.server import ApiServer
from desktop.chat.request import recommended_sampling
from desktop.models.model import ModelDefaults
from desktop.store.records import ReplyOptions
from tests.support.api import Clients, said
from tests.support.data import HYBRID_GGUF, PROJECTOR, WINDOW_GGUF
from tests.support.files import picture
from tests.support.other_apps import ollama_blob, ollama_digest, ollama_model, put
from tests.support.pool import load

DATA = HYBRID_GGUF.read_bytes()
LIBRARY = "registry.ollama.ai/library"


@pytest.fixture
def root():
    return Path.home() / ".ollama/models"


def add(root, name, params=None, data=DATA, **layers):
    layers |= {"params": json.dumps(params)} if params else {}
    ollama_model(root, f"{LIBRARY}/{name}/latest", data, **layers)


def test_ollamas_layers_become_defaults(root, get):
    params = {"temperature": 0.3, "repeat_penalty": 1.2, "top_k": 7, "stop": ["User:"]}
    limits = {"num_ctx": 1 << 20, "num_predict": 50, "mirostat": 1}
    add(root, "mario", params | limits, system="Be Mario.", adapter=b"GGUF")
    assert get("ollama/mario:latest").defaults == ModelDefaults(
        "Be Mario.",
        (("repetition_penalty", 1.2), ("temperature", 0.3), ("top_k", 7)),
        ("User:",),
        50,
        LoadOptions(context=8192, adapter=str(ollama_blob(root, b"GGUF"))),
    )


@pytest.mark.parametrize(
    "params",
    [
        "[1",
        '{"temperature": "hot", "top_p": 7, "stop": "x", "num_ctx": -1, "num_predict": -2}',
        '{"temperature": NaN, "stop": [1, "", null], "num_ctx": NaN, "num_predict": []}',
    ],
)
def test_unusable_parameters_are_passed_over(root, get, params):
    ollama_model(root, f"{LIBRARY}/odd/latest", DATA, params=params)
    assert get("ollama/odd:latest").defaults == ModelDefaults()


def test_models_that_share_weights_are_listed_if_their_defaults_differ(root, registry):
    add(root, "base")
    add(root, "copy")
    add(root, "mario", system="Be Mario.")
    assert [model.title for model in registry.models()] == ["base", "mario"]


def test_a_manifest_list_gives_the_pulled_model_that_suits_llama_cpp(root, registry):
    def child(runner, data):
        ollama_model(root, "draft", data, system=runner)
        stored = ollama_blob(root, (root / "manifests/draft").read_bytes())
        return {"runner": runner, "digest": ollama_digest(stored)}

    add(root, "new", system="From before an update.")
    absent = {"runner": "llamacpp", "digest": "sha256:" + "1" * 64}
    children = [child("ggml", DATA + b"x"), absent, child("llamacpp", DATA)]
    put(root / "manifests-v2/ollama.com/library/new/latest", json.dumps({"manifests": children}))
    (model,) = registry.models()
    assert (model.name, model.defaults.system_prompt) == ("ollama/new:latest", "llamacpp")


def test_shards_are_one_model_with_a_problem(root, registry):
    add(root, "big", shard=b"GGUF")
    manifest = root / f"manifests/{LIBRARY}/big/latest"
    manifest.write_text(manifest.read_text().replace("image.shard", "image.model"))
    (model,) = registry.models()
    assert "in 2 shards" in model.problem


def test_jans_projector_is_followed(registry, tmp_path):
    data = platformdirs.user_data_path("Jan", appauthor=False, roaming=True) / "data"
    far, near = put(tmp_path / "eyes.gguf", b"GGUF"), put(data / "eyes.gguf", b"GGUF")
    for name, projector in (("far", str(far)), ("near", "eyes.gguf"), ("lost", "gone.gguf")):
        folder = f"llamacpp/models/org/{name}"
        put(data / folder / "model.gguf", DATA)
        fields = {"model_path": f"{folder}/model.gguf", "mmproj_path": projector}
        put(data / folder / "model.yml", json.dumps(fields))
    found = {model.name: model.projector for model in registry.models()}
    assert found == {"jan/org/far": str(far), "jan/org/lost": None, "jan/org/near": str(near)}


@pytest.mark.slow
def test_a_model_sees_and_the_person_overrides_its_defaults(root, app, get):
    params = {"temperature": 0, "stop": ["lamp"], "num_ctx": 1024}
    add(root, "eyes", params, projector=PROJECTOR.read_bytes(), system="Be brief.")
    add(root, "plain")
    runner = load(app.pool, get("ollama/eyes:latest"))
    assert (runner.info.context, recommended_sampling(runner, None).temperature) == (1024, 0)

    def system_prompts(*history):
        request = app.chat_service.build_request(runner, history, ReplyOptions(), CancelToken())
        return [each.text for each in request.prompt.messages if each.role == "system"]

    assert system_prompts(Message.of("user", "hi")) == ["Be brief."]
    assert system_prompts(Message.of("system", "Mine."), Message.of("user", "hi")) == ["Mine."]

    server = ApiServer(Access(port=0), app.served_models(dict, lambda _: LoadOptions()), print)
    server.start()
    with closing(server), Clients(server.address) as api:
        address = f"data:image/png;base64,{base64.b64encode(picture('red')).decode()}"
        shown = [{"type": "image_url", "image_url": {"url": address}}]
        assert api.ask([*shown, {"type": "text", "text": "colour?"}], model="eyes") == "It is red."
        assert api.ask("say otter lamp", model="eyes").strip() == "otter"
        assert api.ask("say otter lamp", model="eyes", stop=["zz"]) == "otter lamp"

        def prompt_tokens(model, *first):
            answer = api.chat("", model=model, messages=[*first, *said("say otter")])
            return answer.json()["usage"]["prompt_tokens"]

        own = prompt_tokens("eyes")
        assert prompt_tokens("eyes", {"role": "system", "content": "Be brief."}) == own
        assert prompt_tokens("plain") < own  # though it has the same weights


@pytest.mark.slow
def test_only_its_own_context_gives_way_to_memory(root, app, get, events, monkeypatch):
    monkeypatch.setenv("HOMESPUN_MEMORY_LIMIT", "1GB")
    most = 1 << 22
    key = b"gemma3.context_length\4\0\0\0"
    data = WINDOW_GGUF.read_bytes().replace(key + b"\0\x20\0\0", key + most.to_bytes(4, "little"))
    add(root, "long", {"num_ctx": most}, data)
    model = get("ollama/long:latest")
    assert load(app.pool, model, listener=events.append).info.context < most
    assert any("in Ollama does not fit" in e.text for e in events if isinstance(e, Notice))
    with pytest.raises(HomespunError, match="memory"):
        load(app.pool, model, LoadOptions(context=most))
