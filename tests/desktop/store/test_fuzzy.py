import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from desktop.store.fuzzy import Match, Names

NAMES = [
    "Renew my passport",
    "A new temporary job",
    "New temporary chat",
    "New chat",
    "Settings",
    "Café (résumé_v2)",
    "复利的计算",
    "New",
]


def best(query, names=NAMES, most=10):
    return [names[at] for _, at in Names(names).best(query, most)]


def test_the_whole_name_then_its_start_then_a_word_then_part_of_one():
    order = ["New", "New temporary chat", "New chat", "A new temporary job", "Renew my passport"]
    assert best("new") == order


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("chat  TEMP", "New temporary chat"),
        ("ntc", "New temporary chat"),
        ("newchat", "New chat"),
        ("stngs", "Settings"),
        ("setitngs", "Settings"),
        ("pasaport", "Renew my passport"),
        ("setttings", "Settings"),
        ("cafe resume v2", "Café (résumé_v2)"),
        ("计算", "复利的计算"),
    ],
)
def test_a_name_is_found_as_people_type_it(query, first):
    assert best(query)[0] == first


@pytest.mark.parametrize("query", ["zebra", ".*", "[n", "wen", "new zebra"])
def test_scattered_letters_and_patterns_find_nothing(query):
    assert best(query) == []


def test_an_old_exact_name_beats_any_number_of_later_ones():
    assert best("tax", [*(f"Syntax {n}" for n in range(500)), "Tax"], 3)[0] == "Tax"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("ab ]^-\\.é中", max_size=8), min_size=1, max_size=8), st.integers(1, 9))
def test_a_name_finds_itself_and_a_limit_only_cuts_the_list(names, most):
    index = Names(names)
    for at, name in enumerate(names):
        found = index.best(name, 10)
        assert (Match.WHOLE, at) in found
        assert index.best(name, most) == found[:most]
