"""llama.cpp on the CPU, behind a simulated GPU that fails."""

import llama_cpp
import pytest
from llama_cpp import mtmd_cpp as mtmd

from backends.engines.llama import ggml_backends, library
from backends.engines.llama.engine import LlamaEngine
from backends.planning.planner import Corrections
from backends.protocol.events import Notice
from backends.protocol.messages import ImagePart, Message, TextPart
from backends.protocol.results import Device
from tests.support.data import HYBRID_GGUF
from tests.support.files import picture
from tests.support.rig import Rig

GPU = 1234


def showing(colour):
    return (Message("user", (ImagePart(picture(colour)), TextPart("colour?"))),)


def notices(answer):
    return [event for event in answer.events if isinstance(event, Notice)]


@pytest.fixture(params=["loading", "encoding"])
def rig(request, monkeypatch):
    real_open, real_encode, on_gpu = mtmd.mtmd_init_from_file, mtmd.mtmd_encode_chunk, []

    def open_encoder(path, model, params):
        if not params.use_gpu:
            return real_open(path, model, params)
        assert params.device == GPU
        params.use_gpu = False
        on_gpu.append(real_open(path, model, params) if request.param == "encoding" else None)
        return on_gpu[-1]

    monkeypatch.setattr(mtmd, "mtmd_init_from_file", open_encoder)
    monkeypatch.setattr(
        mtmd, "mtmd_encode_chunk", lambda at, chunk: 1 if at in on_gpu else real_encode(at, chunk)
    )
    with Rig(HYBRID_GGUF, "llama.cpp", device="cpu") as loaded:
        loaded.engine._vision_gpu = GPU
        yield loaded
    assert len(on_gpu) == 1


def test_the_picture_is_read_on_the_cpu_with_one_notice(rig):
    first, second = rig.ask(showing("red")), rig.ask(showing("blue"))
    assert (first.text, second.text) == ("It is red.", "It is blue.")
    (notice,) = notices(first)
    assert "on the CPU" in notice.text and not notices(second)


def test_a_failure_while_typing_is_told_with_the_reply(rig):
    typing = rig.speculative_prefill(showing("red"))
    rig.drain()
    assert (len(notices(typing)), len(notices(rig.ask(showing("red"))))) == (0, 1)


def test_a_gpu_that_runs_out_of_memory_as_metal_does_is_given_less(monkeypatch):
    """Metal only logs the pass that fails, and refuses those after it."""
    gpu = Device("metal", "Test GPU", 8 << 30, 8 << 30, shared=True)
    real_open, real_process = LlamaEngine._open_model, llama_cpp.llama_process
    layers, failed = [], []

    def open_model(engine, path, _, *others):
        layers.append(engine.plan.layer_bytes)
        return real_open(engine, path, [], *others)

    def process(*arguments):
        if len(layers) > 1:
            return real_process(*arguments)
        library.errors.append("Insufficient Memory (kIOGPUCommandBufferCallbackErrorOutOfMemory)")
        failed.append(1)
        return -3 if len(failed) > 1 else 0

    monkeypatch.setattr(ggml_backends, "built_for_gpus", lambda: ["metal"])
    monkeypatch.setattr(ggml_backends, "gpus", lambda _: [(GPU, gpu)])
    monkeypatch.setattr("backends.engines.llama.engine.dry_run", lambda *_: Corrections())
    monkeypatch.setattr(LlamaEngine, "_open_model", open_model)
    monkeypatch.setattr(llama_cpp, "llama_process", process)
    with Rig(HYBRID_GGUF, "llama.cpp") as rig:
        assert layers[0] > layers[1] > 0 and rig.scheduler.info.device == "metal"
        assert rig.ask("say otter").text == "otter"
