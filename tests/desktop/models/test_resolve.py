from pathlib import Path

import pytest

from backends.protocol.events import Notice
from backends.protocol.failure import HomespunError
from desktop.models import repository, resolve
from desktop.models.reference import RepositoryReference, parse_repository
from desktop.models.variants import ModelFile, gguf_variants, pick
from tests.support.data import HYBRID_GGUF, WINDOW, WINDOW_GGUF, edit_json, files_of, random_model
from tests.support.other_apps import cache_snapshot

DATA = WINDOW_GGUF.read_bytes()


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("org/repo", ()),
        ("org/repo:Q4_K_M", ("Q4_K_M",)),
        ("hf.co/org/repo:Q8_0", ("Q8_0",)),
        ("https://huggingface.co/org/repo/", ()),
        ("https://huggingface.co/org/repo/tree/main?library=x", ()),
        ("https://huggingface.co/org/repo/resolve/v2/a/b%20c.gguf", (None, "a/b c.gguf", "v2")),
    ],
)
def test_forms_of_a_repository(text, parts):
    assert parse_repository(text) == RepositoryReference("org/repo", *parts)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("models/absent.gguf", "no file or folder"),
        ("../org/repo", "no file or folder"),
        ("x" * 5000, "no model called"),
        ("", "no model called"),
        ("https://example.invalid/a.gguf", "not a Hugging Face link"),
        ("https://huggingface.co/datasets/a/b", "not a link to a model"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_model_says_so_without_the_network(get, text, said):
    with pytest.raises(HomespunError, match=said):
        get(text)


def test_forms_of_a_local_model(get):
    forms = (HYBRID_GGUF, HYBRID_GGUF.parent, f' "{HYBRID_GGUF}" ', HYBRID_GGUF.as_uri())
    assert {get(form).path for form in (*forms, f"{HYBRID_GGUF.parent}:F16")} == {str(HYBRID_GGUF)}


def test_quantisations_are_told_apart():
    names = [
        "m-Q8_0",
        "m.q4_k_m",
        "m-UD-Q4_K_XL",
        "m-IQ4_XS",
        "mmproj-m-F16",
        "mtp-m-Q4_0",
        "plain",
    ]
    found = gguf_variants(ModelFile(f"{name}.gguf", 1) for name in names)
    assert {v.label for v in found} == {"Q8_0", "Q4_K_M", "UD-Q4_K_XL", "IQ4_XS", "plain"}
    assert (pick(found, None).label, pick(found, "q4_k_xl").label) == ("Q4_K_M", "UD-Q4_K_XL")


@pytest.mark.slow
def test_safetensors_are_converted_and_their_code_is_not_fetched(hub, get, library, tmp_path):
    hub.repositories["org/llama"] = files_of(random_model(tmp_path / "m")) | {"model.py": b"1"}
    model = get("org/llama")
    assert model.name == "org/llama:Q8_0"
    assert sorted(files_of(Path(model.path).parent)) == ["homespun-model.json", "llama-Q8_0.gguf"]
    assert "model.py" not in hub.sent
    assert get("org/llama:Q4_K_M").name == "org/llama:Q4_K_M"
    assert get("org/llama") == model


def test_another_architecture_is_refused_before_its_weights_are_fetched(hub, get, library):
    hub.repositories["org/gemma"] = files_of(WINDOW)
    with pytest.raises(HomespunError, match=r"gemma3_text.*gemma-GGUF"):
        get("org/gemma")
    assert list(hub.sent) == ["config.json"]
    assert not (library.root / "org").exists()


def test_apple_silicon_takes_safetensors_as_they_are_and_gguf_on_llama_cpp(hub, get, monkeypatch):
    monkeypatch.setattr(repository, "default_engine", lambda: "mlx")
    hub.repositories["org/both"] = files_of(WINDOW) | {"m-F16.gguf": DATA}
    assert get("org/both", "auto").engine == "mlx"
    assert get("org/both:F16", "auto").engine == "llama.cpp"
    with pytest.raises(HomespunError, match="MLX cannot run"):
        get(WINDOW_GGUF, "mlx")


@pytest.mark.slow
@pytest.mark.parametrize("place", ["hub", "cache", "folder"])
def test_apple_silicon_converts_what_cannot_chat(place, hub, get, minilm, monkeypatch):
    for module in (repository, resolve):
        monkeypatch.setattr(module, "default_engine", lambda: "mlx")
    if place == "hub":
        hub.repositories["org/any"] = files_of(minilm)
    elif place == "cache":
        cache_snapshot("org/any", files_of(minilm))
    model = get(minilm if place == "folder" else "org/any", "auto")
    assert (model.engine, model.kind) == ("llama.cpp", "embedding")


@pytest.mark.slow
def test_a_local_folder_is_converted_again_only_when_it_changes(get, tmp_path):
    folder = random_model(tmp_path / "Prøve 試験 model")
    before = files_of(folder)
    first = get(f"{folder}:F16")
    stamp = Path(first.path).stat().st_mtime_ns
    assert get(f"{folder}:F16") == get(first.name) == first
    assert (Path(first.path).stat().st_mtime_ns, files_of(folder)) == (stamp, before)
    edit_json(folder / "config.json", rope_theta=5.5)
    assert get(f"{folder}:F16").converted_from != first.converted_from


@pytest.mark.slow
def test_the_hugging_face_cache_is_used_where_it_lies_and_never_deleted(get, library, tmp_path):
    snapshot = cache_snapshot("org/tiny", {"m-F16.gguf": DATA})
    assert get("org/tiny").path == str(snapshot / "m-F16.gguf")
    library.remove("org/tiny")
    assert (library.models(), (snapshot / "m-F16.gguf").read_bytes()) == ([], DATA)
    snapshot = cache_snapshot("org/llama", files_of(random_model(tmp_path / "m")))
    assert get("org/llama", "mlx").path == str(snapshot)
    assert get("org/llama").name == "org/llama:Q8_0"


def test_a_damaged_cache_entry_is_passed_over(hub, get, library, events):
    snapshot = cache_snapshot("org/tiny", {"m-F16.gguf": DATA})
    (snapshot / "m-F16.gguf").write_bytes(DATA[:-9] + b"123456789")
    hub.repositories["org/tiny"] = {"m-F16.gguf": DATA}
    assert library.owns(get("org/tiny"))
    assert any(isinstance(event, Notice) and "damaged" in event.text for event in events)


def test_a_withdrawn_catalogue_file_gives_way_to_the_next(hub, get, events):
    hub.repositories["unsloth/Qwen3.5-2B-GGUF"] = {"q-Q8_0.gguf": DATA, "q-Q4_0.gguf": DATA}
    assert get("Qwen3.5-2B").quantisation == "Q4_0"
    assert (
        Notice("unsloth/Qwen3.5-2B-GGUF no longer has Q4_K_M, so Q4_0 is used instead.") in events
    )
