import json
import os
import signal
import sys

import psutil
import pytest

from tests.support.cli import homespun, homespun_json, start, wait_until
from tests.support.data import ENGINES, HYBRID, HYBRID_GGUF, WINDOW_GGUF, files_of

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and a pty")


def saved_texts(title):
    messages = homespun_json("chats", "export", title)["messages"]
    return [message["parts"][-1]["text"] for message in messages]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_json_has_every_promised_key(engine):
    model = HYBRID if engine == "mlx" else HYBRID_GGUF
    flags = ("--engine", engine, "--device", "cpu", "--temp", "0", "--seed", 2**70)
    result = homespun_json("run", model, "say 東京", *flags)
    promised = {
        "text": "東京",
        "reasoning": "Let me see.",
        "finish_reason": "stop",
        "seed": 2**70,
        "engine": engine,
        "device": "cpu",
        "cached_tokens": 0,
        "dropped_messages": 0,
    }
    assert {key: result[key] for key in promised} == promised
    assert {type(token) for token in result["tokens"] + result["prompt_tokens"]} == {int}
    assert 385 not in result["tokens"]
    assert all(result["timings"][key] > 0 for key in ("load_s", "first_token_s", "tokens_per_s"))
    assert homespun_json("chats", "list") == []  # without --chat nothing is saved


def test_only_the_answer_goes_to_standard_output():
    done = homespun(
        "run", HYBRID_GGUF, "--temp=0", "--show_tokens", given="say 🦦\r\n".encode("utf-16")
    )
    assert done.stdout == "🦦\n"
    assert "Thinking: Let me see." in done.stderr
    assert "384:'<|im_start|>'" in done.stderr


def test_every_spelling_of_the_sampling_flags_reaches_the_engine():
    flags = "--temperature 0,5 --top_p 0.9 --min-p 0 --top_k 3 --max_len 2 --presence-penalty 1"
    result = homespun_json("run", HYBRID_GGUF, "say 4711", "--no-think", *flags.split())
    assert (result["text"], result["finish_reason"]) == ("47", "length")
    assert list(result["sampling"].values()) == [0.5, 0.9, 0, 3, 1, 1, 0]


@pytest.mark.slow
def test_with_no_seed_three_launches_differ_and_the_reported_seed_repeats():
    flags = ("run", WINDOW_GGUF, "hello", "--temp=5", "--min-p=0", "--top-p=1", "--max-tokens=20")
    results = [homespun_json(*flags) for _ in range(3)]
    assert len({tuple(result["tokens"]) for result in results}) == 3
    assert homespun_json(*flags, "--seed", results[0]["seed"])["tokens"] == results[0]["tokens"]


def test_messages_come_from_a_file(tmp_path):
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "the code is 263"}]},
        {"role": "assistant", "content": "Noted."},
    ]
    (file := tmp_path / "m.json").write_text(json.dumps(messages), encoding="utf-8-sig")
    done = homespun("run", WINDOW_GGUF, "code?", "--messages", file, "--temp=0", "--stop", ".")
    assert done.stdout == "It is 263\n"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("[", "not valid JSON"),
        ("[]", "no list"),
        ('[{"role": 1}]', "Message 1"),
        ("[" * 10**5, "nested"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_messages_file_is_explained(tmp_path, content, said):
    (file := tmp_path / "m.json").write_text(content)
    assert said in homespun("run", WINDOW_GGUF, "--messages", file, status=1).stderr


@pytest.mark.slow
def test_a_saved_chat_is_continued_and_exported():
    title = "<b>Codes</b> & 'more'"
    for prompt, reply in (("the code is 263", "Noted.\n"), ("code?", "It is 263.\n")):
        assert homespun("run", HYBRID_GGUF, prompt, "--temp=0", "--chat", title).stdout == reply
    (chat,) = homespun_json("chats", "list")
    assert chat["title"] == title
    assert saved_texts(chat["id"]) == ["the code is 263", "Noted.", "code?", "It is 263."]
    assert "> Let me see.\n\nIt is 263." in homespun("chats", "export", title).stdout
    page = homespun("chats", "export", title, "--format", "html").stdout
    assert "<h1>&lt;b&gt;Codes" in page
    assert "<p>It is 263.</p>" in page


@pytest.mark.slow
def test_overflow_is_never_silent(dummy):
    model, flags = dummy(), ("--context", 128, "--chat", "t")
    assert (
        "context of 128 tokens is full" in homespun("run", model, "say " + "x" * 70, *flags).stderr
    )
    done = homespun("run", model, "say hi", *flags, "--json")
    assert json.loads(done.stdout)["dropped_messages"] == 2
    assert "does not see 2 old messages" in done.stderr
    assert "holds 128" in homespun("run", model, "x" * 200, *flags, status=1).stderr
    assert len(saved_texts("t")) == 4


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--top-p", "1.5"], "'--top-p': 1.5 is out of range. Use a number from 0 to 1."),
        (["--temp", "nan"], "from 0 to 5"),
        (["--max-len", "0"], "--max-len"),
        (["--device", "tpu"], "--device"),
    ],
)
def test_a_value_out_of_range_is_wrong_usage(flags, said):
    assert said in homespun("run", WINDOW_GGUF, "hi", *flags, status=2).stderr


@pytest.mark.slow
def test_each_failure_is_one_line_with_a_remedy(tmp_path):
    (short := tmp_path / "short.gguf").write_bytes(WINDOW_GGUF.read_bytes()[:99999])
    (wrong := tmp_path / "notes.gguf").write_text("hello")
    for model, said in [
        (tmp_path / "absent.gguf", "Check the path"),
        (short, "Download or copy it again"),
        (wrong, "Choose a .gguf file"),
        ("org/repo", "Check your connection"),
    ]:
        done = homespun("run", model, "hi", status=1)
        (line,) = [line for line in done.stderr.splitlines() if not line.startswith("Lo")]
        assert (done.stdout, str(model) in line, said in line) == ("", True, True)


@pytest.mark.slow
def test_a_context_that_cannot_fit_is_refused_before_allocating(smollm_gguf):
    done = homespun("run", smollm_gguf("Q8_0"), "hi", "--context", 2**24, status=1)
    assert "386.5 GB for a context of 16,777,216 tokens" in done.stderr


def test_a_broken_template_offers_another(dummy):
    done = homespun("run", dummy(template="{% if %}"), "say otter")
    assert (done.stdout, "`--template` chooses another" in done.stderr) == ("otter\n", True)


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [("app", signal.SIGINT, 130), ("app", 9, -9), ("engine", 9, 1)],
)
def test_however_a_reply_is_ended_the_chat_keeps_it(dummy, victim, number, status):
    with start("run", dummy(step_s=0.02), "say " + "x" * 900, "--chat", "t") as run:
        run.stdout.read(3)
        (engine,) = psutil.Process(run.pid).children()
        os.kill(run.pid if victim == "app" else engine.pid, number)
        errors = run.communicate()[1].decode()
    assert (run.returncode, "engine stopped" in errors) == (status, victim == "engine")
    assert [text[:1] for text in saved_texts("t")] == ["s", "x"]
    wait_until(lambda: not engine.is_running() or engine.status() == psutil.STATUS_ZOMBIE)


@posix_only
def test_a_terminal_chats_and_is_not_driven_by_the_model(dummy):
    import pty

    ours, theirs = pty.openpty()
    with start("run", dummy(reply="a\x1b[2Jb"), "hi", stdout=theirs):
        pass
    assert os.read(ours, 100).strip() == b"a[2Jb"
    with start("run", WINDOW_GGUF, "--temp=0", stdin=theirs) as run:
        os.write(ours, b"the code is 263\ncode?\n/bye\n")
        assert b"It is 263." in run.communicate()[0]
    assert run.returncode == 0


@pytest.mark.slow
def test_smollm_runs_from_a_repository_of_safetensors(hub, smollm):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    hub.repositories[name] = files_of(smollm)
    question = "What is the capital of France? Answer in one word."
    done = homespun("run", name, question, "--temp=0", "--engine=llama.cpp")
    assert done.stdout == "The capital of France is Paris.\n"
    assert "Downloading 271 MB of 271 MB" in done.stderr
    assert [model["name"] for model in homespun_json("models")] == [f"{name}:Q8_0"]
    homespun("rm", "smollm2-135m")


@pytest.mark.slow
def test_a_saved_chat_is_not_read_again_until_its_cache_is_off(dummy):
    def ask(text, *flags):
        return homespun_json("run", model, text, "--chat", "Notes", *flags)

    model, quoted = dummy(), "one two three four five six"
    first, second = ask(f"say {quoted}"), ask(f"say {quoted}", "--no-speculation")
    assert first["accepted_tokens"] > 0 == second["drafted_tokens"]
    assert (second["text"], second["cached_tokens"] >= len(first["prompt_tokens"])) == (
        quoted,
        True,
    )
    assert homespun_json("config", "--cache-limit", 0)["cache_limit"] == 0
    assert ask("say hi")["cached_tokens"] == 0


@pytest.mark.slow
def test_bench_measures_and_tunes():
    flags = ("--rounds", 1, "--context", 512, "--threads", 1, "--batch", 128)
    done = homespun("bench", WINDOW_GGUF, "--tune", "--json", *flags)
    found = json.loads(done.stdout)
    assert all(found[key] > 0 for key in found if "per_s" in key) and found["prompt_tokens"] > 50
    assert "flash_attention False:" in done.stderr and "batch 256:" in done.stderr


def test_a_schema_file_as_notepad_saves_it_and_one_that_is_refused(tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text('{"enum": ["Grüße"], // only this\r\n}', "utf-16")
    answer = homespun_json("run", HYBRID_GGUF, "say otter", "--temp", 0, "--schema", schema)
    assert (json.loads(answer["text"]), answer["reasoning"]) == ("Grüße", "Let me see.")
    schema.write_text('{"type": "array", "uniqueItems": true}')
    assert "uniqueItems" in homespun("run", HYBRID_GGUF, "hi", "--schema", schema, status=1).stderr
