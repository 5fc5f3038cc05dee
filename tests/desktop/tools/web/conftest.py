import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import CallPart, Message, ResultPart
from desktop.tools.builtin.web.tool import WebTools
from desktop.tools.provider import ToolContext
from tests.support.web import Web


class Chat:
    def __init__(self, app, web):
        self.app, self.messages, self.longest = app, [], 4096
        self.tools = WebTools(app.settings, web.network)

    @property
    def context(self):
        return ToolContext(self.app.documents, (), self.messages, self.longest)

    def say(self, text):
        self.messages.append(Message.of("user", text))

    def asks(self, tool, **arguments):
        return self.tools.needs_approval(tool, arguments, self.context)

    def call(self, tool, **arguments):
        output = self.tools.call(tool, arguments, self.context, CancelToken(), lambda _: None)
        result = ResultPart("1", output.text, sources=output.sources, sent=output.sent)
        self.messages.append(Message("assistant", (CallPart("1", tool, arguments), result)))
        return output


@pytest.fixture(scope="package")
def _web():
    with Web() as made:
        yield made


@pytest.fixture
def web(_web):
    return _web.reset()


@pytest.fixture
def chat(app, web):
    return Chat(app, web)
