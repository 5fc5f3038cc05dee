import json

import pytest

from backends.protocol.failure import HomespunError
from desktop.cli.inputs import read_computer
from tests.support.cli import homespun, homespun_json
from tests.support.data import HYBRID, HYBRID_GGUF

MAC = {
    "system": "macos",
    "memory": "16GB",
    "available": "4GB",
    "gpus": [{"kind": "metal", "memory": "10.6GB", "shared": True}],
}


def saved(folder, value, encoding="utf-8"):
    text = value if isinstance(value, str) else json.dumps(value)
    (path := folder / "computer.json").write_text(text, encoding)
    return path


@pytest.mark.slow
def test_a_plan_is_made_for_the_described_computer(tmp_path):
    def version(model, computer):
        return homespun_json("info", model, "--computer", saved(tmp_path, computer))["versions"][0]

    on_mac = version(HYBRID, MAC)
    assert (on_mac["engine"], on_mac["verdict"], on_mac["tokens_per_s"]) == (
        "mlx",
        "Fits on GPU",
        None,
    )
    assert version(HYBRID_GGUF, {"system": "linux", "memory": "20MB"})["fit"] == "too_large"


@pytest.mark.slow
def test_what_doctor_prints_gives_this_computers_plan_again(tmp_path, calibrated, monkeypatch):
    monkeypatch.setenv("HOMESPUN_MEMORY_LIMIT", "300MB")
    (here,) = homespun_json("info", HYBRID_GGUF)["versions"]
    report = saved(tmp_path, homespun("doctor", "--json").stdout, "utf-16")  # as PowerShell does
    monkeypatch.delenv("HOMESPUN_MEMORY_LIMIT")
    (there,) = homespun_json("info", HYBRID_GGUF, "--computer", report)["versions"]
    assert there == here | {"tokens_per_s": None, "tokens_per_s_full": None}


@pytest.mark.parametrize("memory", ["16GB", "16 gb", "16,0 G", "16000MB", 16, 16.0])
def test_sizes_are_read_as_people_type_them(tmp_path, memory):
    computer = read_computer(
        saved(tmp_path, {"system": "linux", "memory": memory, "available": "0GB"})
    )
    assert (computer.usable_memory.total, computer.usable_memory.available) == (16 * 10**9, 0)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"memory": "lots"}, "“lots” is not a size"),
        ({"memory": -1}, "is not a size"),
        ({"available": "32GB"}, "`available` is more than `memory`"),
        ({"system": "beos"}, "beos"),
        ({"gpu": []}, "unknown field `gpu`"),
        ({"gpus": [{"kind": "cuda"}]}, "missing required field `memory`"),
    ],
)
def test_a_wrong_description_is_refused_with_its_cause(tmp_path, change, said):
    with pytest.raises(HomespunError, match=said):
        read_computer(saved(tmp_path, MAC | change))
