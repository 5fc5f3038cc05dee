"""Settings that several threads or processes change at once."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from backends.protocol.failure import HomespunError
from desktop.common import paths
from desktop.store.database import Database
from desktop.store.settings import ForgivingSettings, Setting, Settings
from tests.support.cli import homespun, homespun_json
from tests.support.data import WINDOW_GGUF

NAMES = Setting("test.names", dict[str, int], {})


@pytest.mark.parametrize("before", [{}, {"old": 0}])
def test_a_change_that_came_in_between_is_kept(app, before):
    app.settings.update(NAMES, lambda _: before)
    with closing(Database(paths.database(), pytest.fail)) as elsewhere:

        def overtaken(names):
            Settings(elsewhere).put(NAMES, "theirs", 1)
            return names | {"ours": 2}

        app.settings.update(NAMES, overtaken)
    assert app.settings.get(NAMES) == before | {"theirs": 1, "ours": 2}


@pytest.mark.slow
def test_eight_models_added_at_once_are_all_listed(tmp_path):
    files = [shutil.copyfile(WINDOW_GGUF, tmp_path / f"{n}.gguf") for n in range(8)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda file: homespun("add", file), files))
    assert sorted(model["path"] for model in homespun_json("models")) == list(map(str, files))


def test_a_value_that_could_not_be_saved_does_not_mask_a_later_one(app):
    settings = ForgivingSettings(app.database, (failures := []).append)
    app.database.read("PRAGMA query_only = ON")
    settings.put(NAMES, "a", 1)
    settings.put(NAMES, "b", 2)
    with pytest.raises(HomespunError):
        settings.update(NAMES, lambda _: {}, must_save=True)
    assert (settings.get(NAMES), len(failures)) == ({"a": 1, "b": 2}, 1)
    app.database.read("PRAGMA query_only = OFF")
    settings.save(NAMES, {"c": 3})
    assert settings.get(NAMES) == app.settings.get(NAMES) == {"c": 3}
