"""One server for the tests that only need answers."""

import pytest

from tests.support.scripted import serving_scripted


@pytest.fixture(scope="session")
def scripted(tmp_path_factory, templates):
    with serving_scripted(tmp_path_factory.mktemp("scripted"), templates) as clients:
        yield clients
