from PySide6.QtWidgets import QLineEdit


def test_a_provider_is_chosen_and_its_key_is_never_shown(person, keychain):
    person.launch()
    person.click("Tools")
    person.choose("Search provider", "Tavily")
    person.click("Save the search provider")
    person.wait(lambda: person.sees("Tavily needs an API key"))
    person.fill("Search API key", "key-otter")
    field = person.find("Search API key")
    assert field.echoMode() == QLineEdit.EchoMode.Password
    person.wait(lambda: person.sees("go to Tavily"))
    assert "key-otter" in keychain.text and field.text() == ""
    field.insert("another")
    person.choose("Search provider", "SearXNG")
    assert field.text() == ""
    person.fill("SearXNG address", "http://localhost:8080/")
    person.wait(lambda: person.sees("your SearXNG at http://localhost:8080,"))
    assert keychain.text == ""
