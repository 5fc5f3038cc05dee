"""The real encoder, on the CPU, behind a GPU that fails."""

import pytest
from llama_cpp import mtmd_cpp as mtmd

from backends.protocol.events import Notice
from backends.protocol.messages import ImagePart, Message, TextPart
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
