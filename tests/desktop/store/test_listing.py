"""The quick lists agree with the plain meaning of each, on a seeded history."""

import random

from desktop.store import listing
from desktop.store.words import folded

WORDS = ("Café", "CAFE", "東京", "Ørsted", "plan", "100%", "a_b", "it's", "Straße", "…")


def titles(listed):
    return [chat.title for chat in listed]


def test_each_list_has_what_a_walk_over_every_chat_finds(chats):
    chance = random.Random(5)
    for n in range(80):
        title = f"{' '.join(chance.sample(WORDS, 2))} {n}"
        chat = chats.create(title, project=chance.choice(("", "A", "B")))
        chats.pin(chat.id, chance.random() < 0.2)
        if chance.random() < 0.2:
            chats.delete(chat.id)
    every = chats.recent()
    assert titles(listing.pinned(chats)) == [c.title for c in every if c.pinned]
    assert titles(listing.binned(chats)) == titles(chats.binned())
    for name in ("", "A"):
        own = [chat for chat in every if chat.folder == name]
        assert titles(listing.in_project(chats, name)) == titles(own)
        assert (
            titles(listing.unpinned(chats, name, 7)) == [c.title for c in own if not c.pinned][:7]
        )
    for query in ("", "cafe", "orsted PLAN", "京", "%", "_", "'", "STRASSE", "nothing"):
        terms = folded(query).split()
        found = [c.title for c in every if all(term in folded(c.title) for term in terms)]
        assert titles(listing.titled(chats, query, 10)) == found[:10]


def test_projects_come_as_last_used_and_a_new_one_first(chats):
    chats.projects.create("Never used")
    for name in ("Öl", "Binned", "Latest"):
        chats.create(name, project=name)
    chats.delete(chats.find("Binned").id)
    chats.projects.create("New")
    assert listing.projects(chats) == ["New", "Latest", "Öl", "Binned", "Never used"]
    assert listing.projects(chats, "OL") == ["Öl"]


def test_a_damaged_cell_does_not_stop_a_list(chats):
    chats.create("a")
    chats.database.write(("UPDATE chats SET updated_at = 'never', title = x'61ff'", ()))
    assert [(c.title, c.updated_at) for c in listing.unpinned(chats, "")] == [("a\ufffd", 0)]
