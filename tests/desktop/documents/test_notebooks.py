import json

import pytest

from backends.protocol.failure import HomespunError
from tests.support.reading import INPUTS, read, text_of


def notebook(*cells):
    about = {"language_info": {"name": "python"}}
    return json.dumps({"cells": cells, "metadata": about, "nbformat": 4}).encode()


def result(**forms):
    data = {kind.replace("_", "/"): text for kind, text in forms.items()}
    return {"output_type": "execute_result", "data": data}


@pytest.mark.parametrize("name", ["a.ipynb", "a.ipynb.json"])
def test_a_notebook_is_its_cells_and_text_outputs(name):
    data = (INPUTS / "notebook-base64-a.ipynb").read_bytes()
    assert text_of(name, data) == (
        "```\nplot(rainfall)\nprint(rainfall.mean())\n```\n\n```output\n[Picture]\n61.4\n```\n\n"
    )
    assert read(name, data).left_out == ["1 picture or drawing inside it."]


@pytest.mark.parametrize(
    ("outputs", "shown"),
    [
        ([{"ename": "KeyError", "traceback": ["\x1b[0;31mKeyError\x1b[0m: 1"]}], "KeyError: 1"),
        ([{"output_type": "stream", "text": text} for text in ("10%", "\r100%\r\n")], "100%"),
        ([result(text_plain="a ...", text_html="<table><tr><td>a<td>1</table>")], "a | 1"),
        ([result(text_plain="<IPython.core.display.Math object>", text_latex="$x$")], "$x$"),
        ([result(text_plain="7", text_html="<b>7</b>")], "7"),
    ],
)
def test_each_output_is_given_once_as_it_was_shown(outputs, shown):
    data = notebook({"cell_type": "code", "source": "f()", "outputs": outputs})
    assert text_of("a.ipynb", data) == f"```python\nf()\n```\n\n```output\n{shown}\n```\n\n"


def test_pictures_in_markdown_are_named_and_its_headings_reach_later_cells():
    source = ["# Rain\n", f"<img src='data:image/png;base64,{'iVBO' * 20}\n{'AAAA' * 20}'>"]
    prose = {"cell_type": "markdown", "source": source, "attachments": {"a.png": {}}}
    reading = read("a.ipynb", notebook(prose, {"cell_type": "code", "source": "'```'"}))
    assert [(each.text, each.place, each.heading) for each in reading.sections] == [
        ("# Rain\n<img src='data:image/png,…'>\n\n", "cell 1", "Rain"),
        ("````python\n'```'\n````\n\n", "cell 2", "Rain"),
    ]
    assert reading.left_out == ["2 pictures or drawings inside it."]


def test_a_notebook_of_version_3_is_read():
    cell = {"cell_type": "code", "input": "1+1", "outputs": [{"text": ["2"]}]}
    data = json.dumps({"worksheets": [{"cells": [cell]}]}).encode()
    assert text_of("a.ipynb", data) == "```\n1+1\n```\n\n```output\n2\n```\n\n"


@pytest.mark.parametrize(
    ("data", "reason"),
    [(b'{"cells": [', "damaged"), (b'{"a":' * 100_000, "nested too deeply")],
    ids=["cut", "deep"],
)
def test_a_broken_notebook_is_refused(data, reason):
    with pytest.raises(HomespunError, match=reason):
        read("a.ipynb", data)
