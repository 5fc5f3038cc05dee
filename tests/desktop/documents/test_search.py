import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled
from backends.protocol.messages import Message
from backends.protocol.requests import Priority
from bootstrap import assets
from desktop.chat import side_writer
from desktop.documents.search import chunking, fusion, keywords, terms
from desktop.documents.search.follow_ups import in_context
from desktop.documents.search.fusion import Evidence
from desktop.documents.settings import EXPANDS, missing_starters
from desktop.inference.search_models import EncoderRunner
from desktop.models import for_search
from desktop.models.settings import EMBEDDER, RERANKER
from tests.support.cli import homespun, homespun_json
from tests.support.data import files_of
from tests.support.files import manual
from tests.support.needs import fetched
from tests.support.other_apps import cache_snapshot, ollama_model
from tests.support.pool import lease, model_at
from tests.support.reading import INPUTS
from tests.support.searching import NEVER, best, found, no_notices, quiet, stored

# In each, the question shares no whole word with the last text, save some that the others have too.
LANGUAGES = {
    "German compounds": (
        "Wie lang ist die Frist für die Kündigung?",
        "Die Miete ist am dritten Werktag fällig, und sie ist für jeden Monat im Voraus zu zahlen.",
        "Die Kündigungsfristen betragen drei Monate, und das gilt für beide Seiten des Vertrags.",
    ),
    "German in a table": ("Frist der Kündigung", "Miete,750,2026-01-03", "Kündigungsfrist,3,2026"),
    "Russian cases": (
        "Кто построил крепость на реке?",
        "На площади стоит старый рынок, где торгуют рыбой.",
        "Строительство крепости у реки завершили монахи.",
    ),
    "Arabic clitics and spellings": (
        "أين تقع مكتبة الجامعة؟",
        "يفتح السوق أبوابه في الصباح الباكر كل يوم.",
        "وللجامعه مكتبتان كبيرتان بالمبنى الشرقي.",
    ),
    "Finnish cases": (
        "Missä kirjasto sijaitsee?",
        "Tori on auki joka aamu, ja siellä myydään kalaa sekä tuoreita marjoja kesällä.",
        "Kirjastomme uusi sijainti on aseman vieressä, ja se on auki myös sunnuntaisin.",
    ),
    "Chinese": ("图书馆几点开门", "市场每天早上开门，图画很多。", "学校的图书\n馆在九点开放。"),
    "Thai, whose letters alone say little": (
        "ห้องสมุดเปิดกี่โมง",
        "สมองของหมูมีสีแดง ดมดูก็หอม เมื่อเปิดออก",
        "ห้องสมุดของโรงเรียนเริ่มให้บริการเวลาเก้านาฬิกา",
    ),
    "Thai in two letters": ("ยา", "ตลาดเปิดทุกเช้า", "กินยาหลังอาหาร"),
    "Korean particles": ("도서관은 어디에", "시장은 아침에 엽니다.", "도서관이 역 옆에 있습니다."),
    "English stems": ("Who is running?", "Nobody walks.", "She runs daily."),
    "a broken word": ("reimbursement", "Claims are paid.", "Ask for reim-\nbursement in May."),
    "a hyphen of its own": ("known", "Claims are paid.", "It is well-\nknown in May."),
    "a soft hyphen": ("reimbursement", "Claims are paid.", "Ask for reim\xadbursement."),
    "accents": ("cafe geneve", "Tea in Bern.", "Un café à Genève."),
}
HOUSE = (
    "To reset the boiler, hold the green button for nine seconds.",
    "The dog is fed at six, with two scoops from the blue tub.",
    "The warranty on the boiler lasts five years.",
    "The warranty on the dishwasher lasts two years.",
    "The dishwasher takes salt once a month. Its second rack is for cups.",
    "Bins go out on Monday.",
)


@pytest.fixture
def documents(app):
    return app.documents


@pytest.fixture
def house(documents):
    return stored(documents, "house.pdf", *HOUSE)


def test_keywords_work_in_any_language(documents):
    for case, (question, *texts) in LANGUAGES.items():
        assert best(documents, stored(documents, "a.pdf", *texts), question).place == "page 2", case


def test_the_commonest_terms_are_the_ones_left_out_of_a_large_search(documents, monkeypatch):
    monkeypatch.setattr(keywords, "_MOST_POSTINGS", {"words": 1, "subwords": 4})
    question, *texts = LANGUAGES["German compounds"]
    pages = stored(documents, "a.pdf", *[texts[0]] * 5, texts[1])
    assert best(documents, pages, question).place == "page 6"
    assert keywords.match(documents.searcher._scope, "Miete").scores[:5].all()


def test_a_word_broken_at_a_pdfs_line_end_is_found(documents):
    part = documents.attach(INPUTS / "pdf-hyphen-search-a.pdf", quiet, NEVER)
    assert best(documents, part, "reimbursement").place == "page 17"


def test_only_scripts_with_a_word_in_a_character_or_two_get_short_passages():
    sizes = [chunking.size(text * 10) / len(text * 10) for text in ("पुस्तकालय", "ห้องสมุด", "图书馆")]
    assert sizes == [1, 1, 2.5]


def test_only_prose_in_other_languages_gets_subwords():
    code = "def total(rows):\n    return sum(row['n'] * 2 for row in rows if row['ok'] == 1)\n"
    dutch = "De huur moet op de derde werkdag van elke maand zijn betaald aan de eigenaar."
    texts = [HOUSE[0], code, "id,price\n1,2.50\n" * 9, dutch, "東京タワーは赤いです。"]
    assert [*map(terms.is_foreign, texts)] == [False, False, False, True, True]


def test_other_attachments_do_not_change_a_score(documents, house):
    def scores():
        scope = documents.searcher.scope(documents.files([house], quiet, NEVER), quiet, NEVER)
        return keywords.match(scope, "boiler warranty").scores.tolist()

    alone = scores()
    best(documents, stored(documents, "other.pdf", *["Another boiler."] * 50), "boiler")
    assert scores() == alone and max(alone) > 0


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.text() | st.sampled_from(['" OR * NEAR( \0', "\u0301", "_", "٣ ١", "-\n", "ﷺ"]))
def test_any_question_gets_passages(documents, question):
    part = stored(documents, "mixed.pdf", HOUSE[0], *(texts[-1] for texts in LANGUAGES.values()))
    chat = [Message.of("user", question), Message.of("assistant", "1. a\n2. b")] * 2
    assert found(documents, part, question).passages
    assert found(documents, part, in_context(chat[:3])).passages


@pytest.mark.parametrize(
    ("turns", "page"),
    [
        (["How long is the warranty on the boiler?", "Five years.", "And the dishwasher?"], 4),
        (["When does the dishwasher need salt?", "Monthly.", "What about its warranty?"], 4),
        (["What has a warranty?", "1. The boiler\n2. The dishwasher", "and the second one?"], 4),
        (["What has a warranty?", "- The boiler\n- The dishwasher", "Und der erste?"], 3),
        (["When is the dog fed?", "At six.", "Why?", "Habit.", "Tell me more"], 2),
        (["How do I reset the boiler with the green button?", "Hold it.", "Bins?"], 6),
        (["When is the dog fed?", "At six.", "Which button resets the boiler?"], 1),
    ],
)
def test_a_follow_up_is_searched_with_its_context_and_a_new_subject_without(
    documents, house, turns, page
):
    messages = [Message.of(("user", "assistant")[n % 2], text) for n, text in enumerate(turns)]
    assert best(documents, house, in_context(messages)).place == f"page {page}"


def test_meaning_outvotes_weak_keywords_but_not_a_rare_word_or_all_of_the_words():
    def winner(score, others, coverage, is_foreign=False, knows_language=True):
        scores, covered = np.full(500, others, np.float32), np.full(500, 0.2, np.float32)
        scores[middling], covered[middling] = score, coverage
        evidence = Evidence(keywords.Matches(scores, covered, 1), cosines)
        return fusion.fused(evidence, np.full(500, 800), is_foreign, knows_language).argmax()

    cosines = np.random.default_rng(0).normal(0.3, 0.1, 500).astype(np.float32)
    middling = cosines.argsort()[250]
    assert winner(9, 6, 0.4) == cosines.argmax()
    assert {winner(15, 0, 0.4), winner(9, 6, 1), winner(9, 6, 0.4, True, False)} == {middling}
    assert (winner(12, 3, 0.4), winner(12, 3, 0.4, True)) == (cosines.argmax(), middling)


def test_a_vague_question_is_expanded_by_the_chat_model_unless_that_is_off(
    app, dummy, house, monkeypatch
):
    def first_for(question):
        messages = [Message.of("user", question)]
        with lease(app.pool, model_at(dummy(reply="Dogs are fed twice a day."))) as held:
            writer = side_writer.SideWriter(held.wait(quiet, NEVER), None, NEVER)
            return app.documents.search([house], messages, writer, quiet, NEVER).passages[0].place

    assert first_for("When does my puppy eat?") == "page 1"  # the model is too small
    monkeypatch.setattr(side_writer, "_SMALLEST_TO_GUESS", 0)
    assert first_for("When does my puppy eat?") == "page 2"
    assert first_for("Which button resets the boiler?") == "page 1"
    app.settings.set(EXPANDS, False)
    assert first_for("When does my puppy eat?") == "page 1"


def test_meaning_finds_what_keywords_miss_and_goes_on_after_a_cancel(
    documents, registry, minilm_gguf
):
    part = stored(documents, "house.pdf", *HOUSE, *(f"Shelf {n} is empty." for n in range(30)))
    question = "When does my puppy eat?"
    assert best(documents, part, question).place == "page 1"
    registry.settings.set(EMBEDDER, str(minilm_gguf))
    embedder = documents.searcher.model("embedding", Priority.WINDOW, quiet, NEVER)
    scope = documents.searcher.scope(documents.files([part], quiet, NEVER), quiet, NEVER)
    with pytest.raises(Cancelled):
        scope.embed(embedder, lambda step: step.done and stop.cancel(), stop := CancelToken())
    assert scope.unembedded(embedder.model) == 4
    assert best(documents, part, question).place == "page 2"


@pytest.mark.slow
def test_the_reranker_runs_in_the_pool_and_only_on_languages_that_it_knows(
    app, documents, minilm_gguf, reranker_gguf
):
    question = "Who wrote the official report on the flood?"
    part = stored(
        documents,
        "a.pdf",
        "She wrote a poem in the flood. Report any leak to the office.",
        "The report on the flood was written by the harbour master.",
        *HOUSE,
    )
    assert best(documents, part, question).place == "page 1"
    app.settings.set(RERANKER, str(reranker_gguf))
    result = found(documents, part, question, listener=no_notices)
    assert (result.passages[0].place, result.is_reranked) == ("page 2", True)
    assert [each.model.kind for each in app.pool.loaded(EncoderRunner)] == ["reranking"]

    question, *texts = LANGUAGES["Russian cases"]
    russian = stored(documents, "b.pdf", *texts, "Кто видел реку, тот не забудет её.")
    app.settings.set(RERANKER, "")
    by_keyword = found(documents, russian, question).passages
    app.settings.set(EMBEDDER, str(minilm_gguf))
    app.settings.set(RERANKER, str(reranker_gguf))
    result = found(documents, russian, question, listener=no_notices)
    assert (result.passages[: len(by_keyword)], result.is_reranked) == (by_keyword, False)


@pytest.mark.slow
def test_a_broken_reranker_is_named_and_the_search_goes_on(app, documents, house, minilm_gguf):
    app.settings.set(RERANKER, str(minilm_gguf))
    result = found(documents, house, "boiler warranty", listener=(events := []).append)
    assert (result.passages[0].place, result.is_reranked) == ("page 3", False)
    assert "Searching without the reranker" in events[-1].text


@pytest.mark.slow
def test_models_that_other_apps_keep_are_used_unless_turned_off(registry, minilm_gguf):
    assert list(missing_starters(registry)) == ["embedding", "reranking"]
    name = "registry.ollama.ai/library/all-minilm/latest"
    ollama_model(Path.home() / ".ollama/models", name, minilm_gguf.read_bytes())
    cache_snapshot("org/sentiment", files := files_of(fetched(assets.RERANKER)))
    assert (list(missing_starters(registry)), registry.models()) == (["reranking"], [])
    assert for_search.chosen(registry, "embedding").name == "ollama/all-minilm:latest"
    cache_snapshot("org/ms-marco-mini", files)
    assert not missing_starters(registry)
    converted = for_search.chosen_or_converted(registry, "reranking", quiet, NEVER)
    assert (converted.name, converted.kind) == ("org/ms-marco-mini:Q8_0", "reranking")
    registry.settings.set(RERANKER, "")
    assert for_search.chosen_or_converted(registry, "reranking", quiet, NEVER) is None


@pytest.mark.slow
def test_docs_search_gives_a_line_for_each_question_and_keeps_nothing(
    tmp_path, home, reranker_gguf, minilm_gguf
):
    (book := tmp_path / "book.pdf").write_bytes(manual())
    done = homespun("docs", "search", book, "--top", 2, "--json", given=b"shelf 12\r\n\r\nboiler?")
    lines = [json.loads(line)["passages"] for line in done.stdout.splitlines()]
    assert [[each["place"] for each in line[:1]] for line in lines] == [
        ["page 13"],
        [],
        ["page 70"],
    ]
    assert (len(lines[0]), list(lines[0][0])) == (2, ["file", "place", "heading", "text"])
    assert not (home / "attachments").exists() and not (home / "index").exists()

    wrong = homespun("config", "--reranking-model", minilm_gguf, status=2)
    assert "is not a reranking model" in wrong.stderr
    chosen = homespun_json("config", "--reranking-model", reranker_gguf)["reranking_model"]
    result = homespun_json("docs", "search", book, "How do I reset the boiler on shelf 3?")
    assert (chosen, result["reranked"]) == (str(reranker_gguf), True)
    assert result["passages"][0]["place"] == "page 70"
    assert homespun_json("config", "--reranking-model", "")["reranking_model"] is None
