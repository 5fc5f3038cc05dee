import logging
import threading

from backends.protocol.failure import failure_from
from desktop.common import log


def test_the_log_rotates_and_keeps_the_newest(monkeypatch):
    monkeypatch.setattr(log, "LARGEST_BYTES", 500)
    log.start()
    for number in range(200):
        logging.getLogger("desktop").info(f"line {number}")
    files = list(log.folder().iterdir())
    assert len(files) == 1 + log.KEPT and all(file.stat().st_size < 600 for file in files)
    assert [line.split()[-1] for line in log.recent(3).splitlines()] == ["197", "198", "199"]


def test_a_failure_is_logged_by_its_place_and_not_its_words():
    try:
        raise ValueError('my secret\n  File "a secret.py", line 1, in secret')
    except ValueError as error:
        log.failure(failure_from(error))
    assert "Failed (bug)" in log.recent() and "test_log.py:" in log.recent()
    assert "secret" not in log.recent()


def test_a_log_that_cannot_be_written_stops_nothing(home):
    home.mkdir()
    (home / "logs").write_text("a file is in the way")
    logging.getLogger("desktop").info("hello")
    assert log.recent() == ""


def test_a_librarys_warning_is_logged_by_its_place_and_not_its_words():
    try:
        raise KeyError("a secret")
    except KeyError:
        logging.getLogger("mcp.client").exception(f"could not read {'a secret'}")
    logging.getLogger("uvicorn.error").warning("bad request: %s", "a secret")
    logging.getLogger("uvicorn.error").info("chatter")
    logged = log.recent()
    assert "ERROR mcp.client:" in logged and "KeyError" in logged and "secret" not in logged
    assert logged.count("uvicorn.error") == 1 and "WARNING uvicorn.error:" in logged


def test_a_record_does_not_wait_for_a_thread_that_is_configuring_logging():
    log.start()
    (handler,) = (each for each in logging.root.handlers if isinstance(each, log._SharedFile))
    record = logging.makeLogRecord({"name": "desktop", "msg": "Written."})
    with logging._lock:  # its holder goes on to take each handler's, so that would be a deadlock
        (writer := threading.Thread(target=handler.handle, args=[record])).start()
        writer.join(30)
        assert not writer.is_alive()
    assert log.recent().endswith("Written.")
