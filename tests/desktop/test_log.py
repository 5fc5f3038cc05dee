from backends.protocol.failure import failure_from
from desktop.common import log


def test_the_log_rotates_and_keeps_the_newest(monkeypatch):
    monkeypatch.setattr(log, "LARGEST_BYTES", 500)
    for number in range(200):
        log.note(f"line {number}")
    files = list(log.folder().iterdir())
    assert len(files) == 1 + log.KEPT and all(file.stat().st_size < 600 for file in files)
    assert [line.split()[-1] for line in log.recent(3).splitlines()] == ["197", "198", "199"]


def test_a_failure_is_logged_by_its_place_and_not_its_words():
    try:
        raise ValueError('my secret\n  File "a secret.py", line 1, in secret')
    except ValueError as error:
        log.note_failure(failure_from(error))
    assert "Failed (bug)" in log.recent() and "test_log.py:" in log.recent()
    assert "secret" not in log.recent()


def test_a_log_that_cannot_be_written_stops_nothing(home):
    home.mkdir()
    (home / "logs").write_text("a file is in the way")
    log.note("hello")
    assert log.recent() == ""
