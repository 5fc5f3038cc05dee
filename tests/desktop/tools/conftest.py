import contextlib
import threading

import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import CallPart, Tool
from desktop.tools.mcp import servers
from desktop.tools.mcp.provider import McpProvider
from desktop.tools.provider import ToolContext
from desktop.tools.registry import BoundTool
from tests.support.mcp_site import Site, browse


class User:
    """Has one server, named "it"."""

    def __init__(self, settings):
        self.settings, self.mcp, self.events = settings, McpProvider(settings), []

    @property
    def server(self):
        return self.settings.get(servers.SERVERS)["it"]

    def add(self, launch):
        return servers.add(self.settings, "it", launch)

    def call(self, name="add", cancel=None, **arguments):
        tool, call = BoundTool(self.mcp, "it", name, Tool(name)), CallPart("1", name, arguments)
        return tool.run(call, ToolContext(None), cancel or CancelToken(), self.events.append).text

    def sum(self):
        return self.call(a=1, b=2)

    def sign_in(self):
        opened = []

        def open_url(url):
            opened.append(threading.Thread(target=browse, args=[url]))
            opened[-1].start()

        try:
            self.mcp.sign_in("it", open_url, CancelToken())
        finally:
            for thread in opened:
                thread.join()

    def restart(self):
        self.mcp.close()
        self.mcp = McpProvider(self.settings)


@pytest.fixture
def user(app, site):
    """Its connections end before the sites do, which would wait for them."""
    yield (somebody := User(app.settings))
    somebody.mcp.close()


@pytest.fixture
def site():
    with contextlib.ExitStack() as sites:
        yield lambda *arguments, **options: sites.enter_context(Site(*arguments, **options))
