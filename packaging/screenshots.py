"""Takes the manual's screenshots from the real window: `python packaging/screenshots.py`.

Run it on a desktop, or under `xvfb-run`. The sampling picture is a real reply from SmolLM2. The
other chat is a written example, because a model that small does not write tables.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from backends.protocol.messages import Message
from bootstrap import assets
from desktop.models.model import ModelChoice
from desktop.ui import preferences
from desktop.ui.text.formulas import typesetter
from desktop.ui.window import MainWindow
from desktop.ui.windows import make_window

_DOCS = Path(__file__).parents[1] / "docs"
_QUESTION = "If I invest $1,000 at 5% a year, what do I have after 10 and 20 years?"
_ANSWER = r"""With yearly compounding, a principal $P$ at rate $r$ grows to

$$A = P\,(1 + r)^n$$

| Years | Balance | Interest |
|---|--:|--:|
| 10 | $1,628.89 | $628.89 |
| 20 | $2,653.30 | $1,653.30 |

```python
def balance(principal, rate, years):
    return principal * (1 + rate) ** years
```

- The second decade earns more, because **the interest itself earns interest**.
- Money doubles in $\frac{\ln 2}{\ln(1 + r)} \approx 14.2$ years."""


def _until(condition: Callable[[], object]) -> None:
    while not condition():
        QTest.qWait(50)


def _save(window: MainWindow, name: str) -> None:
    QTest.qWait(500)
    _until(lambda: window.worker.idle and not typesetter().pending)
    QTest.qWait(1000)
    _until(lambda: window.worker.idle)
    window.grab().save(str(_DOCS / f"{name}.png"))


def _ask(window: MainWindow, question: str) -> None:
    window.chat.composer.set_text(question)
    window.chat.send()
    _until(lambda: not window.replies.live)


def main() -> None:
    application = QApplication(sys.argv)
    application.setStyle("Fusion")
    window = make_window()
    window.resize(1360, 860)
    window.show()
    window.manager.start(ModelChoice(str(assets.MODEL), "llama.cpp"))
    _until(lambda: window.models.ready)

    example = window.chats.create("Compound interest")
    window.chats.add(
        example.id, None, Message.of("user", _QUESTION), Message.of("assistant", _ANSWER)
    )
    window.chats.pin(example.id, True)
    window.chat.open(example.id)
    window.sidebar.refresh()
    _save(window, "chat")

    window.settings.set(preferences.APPEARANCE, "dark")
    window.zoom(0)
    window.new_chat()
    window.sampling.change(seed=4)
    _ask(window, "Describe a lighthouse at night, in three sentences.")
    window.chat.act_on_last("tokens")
    _save(window, "sampling")

    window.show_installed()
    _save(window, "models")
    window.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"HOMESPUN_HOME": home, "HF_HUB_OFFLINE": "1"}
        main()
