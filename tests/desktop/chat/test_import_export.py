import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from backends.protocol.results import Trace
from desktop.chat.transfer import entries, importer
from desktop.chat.transfer.export import as_html
from desktop.chat.transfer.exporter import Exporter
from desktop.store import purging
from desktop.store.records import ReplyDetails, ReplyOptions
from tests.support.exports import (
    bring,
    chatgpt_chat,
    claude_chat,
    jan_messages,
    lm_studio_chat,
    node,
    outline,
    zipped,
)
from tests.support.other_apps import put
from tests.support.rig import chat as turns


@pytest.fixture
def chats(app):
    return app.chats


def test_chatgpts_zip_comes_with_its_branches_and_twice_adds_only_what_is_new(chats, tmp_path):
    files = {
        "export/conversations-000.json": [chatgpt_chat("one")],
        "export/conversations-001.json": [chatgpt_chat("two")],
        "export/export_manifest.json": {"files": []},
        "export/file-1.dat": "x",
        "__MACOSX/export/._conversations-000.json": "junk",
    }
    assert vars(bring(chats, zipped(tmp_path / "a.zip", files))) == {
        "imported": 2,
        "updated": 0,
        "unchanged": 0,
        "projects": 0,
        "problems": [],
    }
    question = "[Image]\n\nOù est le café ?"
    assert outline(chats, "one") == (
        [(None, question), (question, "Here."), (question, "There.")],
        [question, "Here."],
    )
    whole = chats.whole(chats.require("one"))
    assert whole.messages[2].message.reasoning == "Plan\n\nLook.\n\nfind()\n\n42"
    assert (whole.chat.system_prompt, whole.messages[1].details.model) == ("Be brief.", "gpt")

    later = files["export/conversations-000.json"][0]
    later["mapping"]["more"] = node("more", "a1", "user", "Merci")
    assert (
        str(bring(chats, zipped(tmp_path / "b.zip", files)))
        == "Imported 0 chats (1 gained messages, 1 already here)."
    )
    assert (len(chats.recent()), outline(chats, "one")[1][-1]) == (2, "Merci")


def test_a_link_that_is_damaged_at_one_end_still_holds(chats, tmp_path):
    chat = chatgpt_chat("one")
    chat["mapping"]["a1"]["parent"], chat["mapping"]["q"]["children"] = "lost", ["a1", "t"]
    bring(chats, put(tmp_path / "c.json", json.dumps([chat])))
    assert outline(chats, "one")[1] == ["[Image]\n\nOù est le café ?", "Here."]


def test_lm_studios_folder(chats, tmp_path):
    put(
        tmp_path / "conversations/Work/1700000000000.conversation.json",
        json.dumps(lm_studio_chat()),
    )
    put(tmp_path / "conversations/2.conversation.json", '{"name": "half", "messages": [{"ver')
    report = bring(chats, tmp_path / "conversations")
    assert report.problems == [
        "Entry 1 of 2.conversation.json (“half”) was left out: it is cut short."
    ]
    assert outline(chats, "Hallo") == (
        [(None, "Hallo"), ("Hallo", "Grüße"), ("Hallo", "Moin"), ("Grüße", "Danke")],
        ["Hallo", "Grüße", "Danke"],
    )
    chat = chats.require("Hallo")
    assert (chat.pinned, chat.folder, chat.system_prompt, chat.created_at) == (
        True,
        "Work",
        "Kurz.",
        1.7e9,
    )
    assert (chats.branch(chat)[1].message.reasoning, bring(chats, tmp_path).unchanged) == ("Hm.", 1)


def test_jans_folder_keeps_a_reply_that_lost_its_parent(chats, tmp_path):
    lines = [json.dumps(line) for line in jan_messages()]
    put(
        tmp_path / "data/threads/t/thread.json",
        json.dumps({"id": "t", "title": "Jan", "assistants": None}),
    )
    put(
        tmp_path / "data/threads/t/messages.jsonl",
        "\n".join([*lines[:4], '{"id": "x", "ro', lines[4]]),
    )
    report = bring(chats, tmp_path / "data")
    assert ["Entry 5 of" in problem for problem in report.problems] == [True]
    assert outline(chats, "Jan") == (
        [
            (None, "old"),
            ("old", "linear"),
            ("linear", "東京?"),
            ("東京?", "chosen"),
            ("東京?", "orphan"),
        ],
        ["old", "linear", "東京?", "chosen"],
    )
    assert bring(chats, tmp_path / "data/threads/t/thread.json").unchanged == 1


@pytest.mark.parametrize(
    ("damaged", "said"),
    [
        ('{"title": "bad", "mapping": {"a": {"id": "a', "not valid JSON"),
        ('{"title": "bad", "mapping": ' + "[" * 100_000 + "}", "nested too deeply"),
        ('{"title": "bad", "mapping": null}', "missing or malformed"),
        ('{"title": "bad", "mapping": {"a": {"parent": "a"}}}', "form a loop"),
        ('{"title": "bad", "mapping": {"a": "caf\udce9"}}', "not UTF-8"),
        ('{"title": "bad", "format": "homespun-chat", "version": 99}', "newer version"),
    ],
    ids=lambda value: value[-14:].encode("ascii", "ignore").decode(),
)
def test_a_damaged_entry_is_named_and_the_rest_come_in(chats, tmp_path, damaged, said):
    text = f"[{json.dumps(chatgpt_chat('one'))}, {damaged}, {json.dumps(chatgpt_chat('two'))}]"
    report = bring(chats, put(tmp_path / "c.json", text.encode(errors="surrogateescape")))
    (problem,) = report.problems
    assert (report.imported, "Entry 2 of c.json (“bad”)" in problem, said in problem) == (
        2,
        True,
        True,
    )


DAMAGE = [
    '{"title": "bad", "mapping": {"a": {"id": "a',
    '{"title": "bad", "mapping": null}',
    '{"title": "bad", "mapping": [1',  # which holds every later entry
    '{"tit#e" "bad", "links": [{"title": "a"}, {"url": "b"}, {"url": "c"}]}',
    '{"title": "bad", "mapping": ' + "[" * 250,
]


def test_every_good_chat_is_read_among_any_number_of_damaged_ones(chats, tmp_path):
    pieces = []
    for number in range(30):
        pieces += [*DAMAGE[number % 5 :], *DAMAGE, json.dumps(chatgpt_chat(f"good {number}"))]
    report = bring(chats, put(tmp_path / "c.json", f"[{', '.join(pieces)}]"))
    assert (report.imported, len(report.problems)) == (30, 101)
    assert re.fullmatch(r"And \d+ more could not be read.", report.problems[-1])


@pytest.mark.parametrize("damaged", DAMAGE, ids=range(len(DAMAGE)))
def test_the_work_on_a_damaged_file_grows_only_with_its_length(monkeypatch, damaged):
    decode, work = entries._decoder.raw_decode, []

    def counted(text, start):
        try:
            return decode(text, start)
        except ValueError as error:
            work[-1] += error.pos  # it has counted the lines up to there
            raise

    monkeypatch.setattr(entries._decoder, "raw_decode", counted)
    for count in (60, 240):
        work.append(0)
        data = ", ".join([damaged, '{"title": "good", "mapping": {}}'] * count).encode()
        found = entries.entries(io.BytesIO(data), lambda entry: "mapping" in entry)
        assert list(found).count({"title": "good", "mapping": {}}) == count
    assert work[1] <= 6 * work[0]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(
    st.lists(st.dictionaries(st.text(max_size=3), JSON, max_size=3), max_size=4),
    st.integers(1, 40),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_entries_are_the_same_wherever_the_blocks_fall(monkeypatch, items, block, encoding):
    monkeypatch.setattr(entries, "_BLOCK", block)
    data = json.dumps(items, ensure_ascii=block % 2, indent=block % 3 or None).encode(encoding)
    assert list(entries.entries(io.BytesIO(data))) == items


@given(st.data())
def test_any_field_may_be_of_any_type_and_nothing_crashes(chats, tmp_path, data):
    document = holder = data.draw(
        st.sampled_from([chatgpt_chat("x"), claude_chat(), lm_studio_chat(), jan_messages()])
    )
    document = holder = json.loads(json.dumps(document))
    while True:
        key = data.draw(
            st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
        )
        if (
            not holder[key]
            or not isinstance(holder[key], dict | list)
            or data.draw(st.integers(0, 4)) == 4
        ):
            break
        holder = holder[key]
    holder[key] = data.draw(JSON)
    put(tmp_path / "in/conversations.json", json.dumps([chatgpt_chat("sound")]))
    put(tmp_path / "in/x.conversation.json", json.dumps(document))
    report = bring(chats, tmp_path / "in")
    assert report.imported + report.unchanged + report.updated >= 1


def test_what_is_too_large_or_no_export_is_refused(chats, tmp_path, monkeypatch):
    monkeypatch.setattr(importer, "LARGEST_UNPACKED", 1_000_000)
    bomb = zipped(tmp_path / "bomb.zip", {"conversations.json": "[" + " " * 2_000_000 + "]"})
    for path, said in (
        (bomb, "unpack to 2.0 MB, and the limit is 1.0 MB"),
        (put(tmp_path / "cut.zip", bomb.read_bytes()[:500]), "damaged archive"),
        (put(tmp_path / "empty.json", ""), "no chats"),
        (put(tmp_path / "other.json", '{"a": 1}'), "not a chat in a format"),
    ):
        with pytest.raises(HomespunError, match=said):
            bring(chats, path)
    assert chats.recent() == []


@given(st.text(min_size=1), st.text())
def test_our_json_loses_nothing(chats, tmp_path, title, text):
    chat = chats.create(title, text, ReplyOptions({"temperature": 0}, seed=2**70, stop=(text,)))
    question, reply = chats.add(chat.id, None, *turns(text, ""))
    chats.add(chat.id, question.id, Message.of("assistant", "other"))
    chats.update_reply(
        reply.id,
        Message.of("assistant", text, title),
        ReplyDetails(seed=-7),
        Trace([1], [text], [None]),
    )
    chats.show_branch(chat.id, reply.id)
    chats.pin(chat.id, True)
    chats.move(chat.id, "Work")
    chats.set_draft(chat.id, text)
    exported = Exporter(chats).text(chats.get(chat.id), "json")
    chats.delete(chat.id)
    purging.empty_bin(chats)
    path = put(tmp_path / "mine.json", exported)
    assert (bring(chats, path).imported, bring(chats, path).unchanged) == (1, 1)
    assert Exporter(chats).text(chats.get(chat.id), "json") == exported


def test_a_copy_under_another_id_is_a_whole_chat_of_its_own(chats, tmp_path):
    chats.add((chat := chats.create("t")).id, None, *turns("q", "a"))
    exported = "".join(Exporter(chats).everything())
    bring(chats, put(tmp_path / "c.json", exported.replace(chat.id, "copy").replace('"t"', '"u"')))
    assert outline(chats, "u") == outline(chats, "t")


def test_a_web_page_holds_its_formulas_and_none_of_the_models_markup(chats):
    chats.add(
        (chat := chats.create("t")).id, None, *turns("<i>", '$a<b$ <script> $"><i>$\n\n- [x] done')
    )
    page = as_html(chats.whole(chat))
    assert ('alt="$a&lt;b$" src="data:image/svg+xml' in page, "☑ done" in page) == (True, True)
    assert ("<script>" in page, "<i>" in page) == (False, False)
