"""The composer's switches for the built-in tools."""

from desktop.tools.builtin import GROUP, LOCAL, WEB
from tests.support.scripted_calls import calling


def promise(person):
    return person.find("Message").placeholderText()


def test_attaching_a_table_offers_the_switch_and_the_model_then_queries_it(person, dummy, tmp_path):
    call = calling("sql", query="SELECT SUM(kg) FROM pets")
    window = person.launch(dummy(script={"": call, "4321\n</tool": "It is 4321."}, context=8192))
    (tmp_path / "notes.txt").write_text("No table.")
    (tmp_path / "pets.csv").write_text("kind,kg\ncat,4000\ndog,321\n")
    person.drop(tmp_path / "notes.txt")
    person.wait(lambda: window.chat.tray.parts)
    assert not person.all("Turn Calculate on")
    person.drop(tmp_path / "pets.csv")
    person.click("Turn Calculate on")
    assert window.chat.options.tools == tuple((GROUP, name) for name in LOCAL)
    assert person.find("Calculate").text() == "Calculate: on" and "Nothing leaves" in promise(
        person
    )
    person.wait(lambda: [use.schema[:5] for use in window.chat.tray.uses] == ["", "<file"])
    assert person.ask("Go") == "It is 4321."  # and nobody was asked
    chat_id = window.chat.chat_id
    person.click("New chat")
    assert not person.find("Calculate").isChecked()
    window.chat.open(chat_id)
    assert person.find("Calculate").isChecked()


def test_the_web_is_off_until_asked_for_and_says_what_leaves(person):
    window = person.launch()
    assert person.find("Web").text() == "Web: off" and "Nothing leaves" in promise(person)
    person.click("Web")
    assert window.chat.options.tools == tuple((GROUP, name) for name in WEB)
    assert "Searches and page addresses leave" in promise(person)
    assert any("IP address" in card.text for card in window.notices.cards.values())
    person.click("Set up search")
    assert person.find("Search provider") and person.sees("Calculate")
    person.click("Back to the chat")
    person.click("Web")
    assert window.chat.options.tools == () and "Nothing leaves" in promise(person)
