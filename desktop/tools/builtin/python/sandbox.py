"""The helper process. Each call gets a new instance, with no folder, socket or variable."""

import functools
import os
import threading
import time
from concurrent.futures import Future, wait

from msgspec.structs import replace
from wasmtime import Config, Engine, Store, WasiConfig, WasmtimeError
from wasmtime.component import Component, Linker

from backends import helper
from desktop.tools.builtin.python import image
from desktop.tools.builtin.python.protocol import Limits, Outcome

_WASM_STACK = 2 << 20  # the most that wasmtime allows
_THREAD_STACK = 8 << 20


class _Sandbox:
    def __init__(self) -> None:
        config = Config()
        config.max_wasm_stack = _WASM_STACK
        self._engine = Engine(config)
        self._component: Component
        self._component, self.was_compiled = image.load(self._engine)
        self._linker = Linker(self._engine)
        self._linker.add_wasip2()
        self.pipe = threading.Lock()  # code that overran must not ask while its call is answered
        with self._linker.root() as root:
            root.add_func("read", lambda _, *where: self._ask("read", *where))
            root.add_func("size", lambda _, name: self._ask("size", name))
            root.add_func("utc-offset", lambda _, seconds: _utc_offset(seconds))

    def _ask(self, *question: object) -> object:
        with self.pipe:
            return helper.ask(*question)

    def run(self, code: str, files: list[str], memory: int, wasi: WasiConfig) -> Outcome:
        with Store(self._engine) as store:
            store.set_limits(memory_size=memory)
            store.set_wasi(wasi)
            run = self._linker.instantiate(store, self._component).get_func(store, "run")
            assert run
            try:
                error = run(store, code, files)
            except WasmtimeError as trap:
                cause = str(trap).strip().splitlines()[-1].strip()
                if "stack" in cause or "out of bounds memory" in cause:
                    return Outcome("", exceeded="stack")
                return Outcome("", f"Python stopped abruptly ({cause}). Try another way.")
        return Outcome("", exceeded="memory") if error == "MemoryError" else Outcome("", error)


def _utc_offset(seconds: float) -> int:
    try:
        return time.localtime(seconds).tm_gmtoff
    except (OSError, OverflowError, ValueError):  # Windows knows nothing before 1970
        return -time.timezone


_sandbox = functools.cache(_Sandbox)


def _run(code: str, files: list[str], limits: Limits) -> Outcome:
    """The code has a thread, so that what it printed is kept even if it never ends."""
    sandbox, printed = _sandbox(), bytearray()
    ended, flooded = Future[Outcome](), Future[Outcome]()

    def write(data: bytes) -> None:
        if not flooded.done():
            printed.extend(data)
            if len(printed) > limits.output:
                flooded.set_result(Outcome("", exceeded="output", is_spent=True))

    def work() -> None:
        try:
            wasi = WasiConfig()
            wasi.stdout_custom = write
            ended.set_result(sandbox.run(code, files, limits.memory, wasi))
        except Exception as error:
            ended.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    wait([ended, flooded], limits.seconds, "FIRST_COMPLETED")
    late = Outcome("", exceeded="time", is_spent=True)
    outcome = next((each.result() for each in (flooded, ended) if each.done()), late)
    if outcome.is_spent:
        sandbox.pipe.acquire()
    is_spent = outcome.is_spent or sandbox.was_compiled
    return replace(outcome, printed=bytes(printed).decode(errors="replace"), is_spent=is_spent)


if __name__ == "__main__":
    threading.stack_size(_THREAD_STACK)
    try:
        helper.serve(_run, tuple[str, list[str], Limits])
    finally:
        os._exit(0)  # the code's thread may still be running
