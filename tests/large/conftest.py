"""Tests on real models that the default run does not fetch."""

import pytest


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.slow)
    item.add_marker(pytest.mark.timeout(1200))
