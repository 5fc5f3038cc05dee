from functools import partial

import pytest

from tests.support.tables import Loaded


@pytest.fixture
def table(tmp_path):
    return partial(Loaded, tmp_path)
