"""Makes the processes that add to one chat take turns.

The system frees a lock when its process dies. The files are empty, and named by a hash, since an
imported chat's id can be any text.
"""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from backends.protocol.failure import HomespunError
from desktop.common import paths
from desktop.store import locks, sqlite
from desktop.store.chats import Chats
from desktop.store.records import Chat

if TYPE_CHECKING:
    from filelock import BaseFileLock


class Lock:
    def __init__(self, name: str) -> None:
        self._path = paths.home() / locks.FOLDER / f"{name}.lock"
        self._held: BaseFileLock | None = None

    def acquire(self, blocking: bool = True) -> bool:
        import filelock  # slow to import

        if self._held is None:
            lock = filelock.FileLock(self._path, mode=0o600, thread_local=False)
            with sqlite.explaining(paths.database()):
                paths.home().mkdir(mode=0o700, parents=True, exist_ok=True)
                try:
                    lock.acquire(blocking=blocking)
                except filelock.Timeout:
                    return False
            self._held = lock
        return True

    def release(self) -> None:
        if held := self._held:
            self._held = None
            held.release()

    def is_held_elsewhere(self) -> bool:
        if self._held or not self._path.exists():
            return False
        with contextlib.suppress(HomespunError):  # nobody writes in a read-only folder
            if not self.acquire(blocking=False):
                return True
        self.release()
        return False


def chat_lock(chat_id: str) -> Lock:
    """Held from reading where a chat ends until the reply that is put there has been saved."""
    return Lock(hashlib.sha256(chat_id.encode()).hexdigest()[:32])


@contextlib.contextmanager
def locked_chat(
    chats: Chats, find: Callable[[], Chat], on_wait: Callable[[], object]
) -> Iterator[Chat]:
    """Wait for the chat that `find` finds or creates, and give it as it then is."""
    while True:
        with contextlib.ExitStack() as held:
            # One lock for all titles, as even the hash of a short one would give it away.
            held.callback((titles := Lock("titles")).release)
            titles.acquire()
            chat_id = find().id
            held.callback((lock := chat_lock(chat_id)).release)
            is_free = lock.acquire(blocking=False)
            titles.release()
            if not is_free:
                on_wait()
                lock.acquire()
            if chat := chats.get(chat_id):  # a first message that is refused takes its chat along
                yield chat
                return
