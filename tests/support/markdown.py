"""Markdown as models write it, well or badly."""

from hypothesis import strategies as st

_FRAGMENTS = [
    *(
        "word",
        " ",
        "\n",
        "\n\n",
        "- a\n",
        "1. b\n",
        "    ",
        "  - c\n",
        "- [x] d\n",
        "```",
        "```py\n",
    ),
    *("# ", "---", "> ", "| a | b |\n", "|---|--:|\n", "**", '"', "\r\n", "שלום", "東京"),
    *("<script>", "<img src=x>", "![p](http://a.test/p)", "<formula>x</formula>"),
    *(
        "[l](javascript:x)",
        "[f](file:///x)",
        "<file:///x>",
        "$3",
        "$y^2$",
        "$|a|$",
        "$$\n",
        r"\(z\)",
    ),
    *("`a|b`", "<br>", "**注：**", "$$", "\\[\n", "\\]\n", "\\begin{align}\n", "\\end{align}\n"),
]
MARKDOWN = st.lists(st.sampled_from(_FRAGMENTS), max_size=25).map("".join)
