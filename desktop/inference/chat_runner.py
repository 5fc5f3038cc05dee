"""A chat model: on the GPU, on the CPU if the GPU takes the engine down, or across computers."""

import contextlib
import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from backends.client import EngineProcess, environment_for
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Listener, Notice, TryingGpu
from backends.protocol.failure import Cancelled, Failure, HomespunError
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Generate, Load, SaveCaches
from backends.protocol.results import Completion, ModelInfo
from desktop.cluster import wording
from desktop.cluster.trust import PEERS
from desktop.common import log
from desktop.inference.room import Room, RoomTest
from desktop.inference.runner import OVERWRITTEN, ModelRunner

if TYPE_CHECKING:
    from desktop.cluster.coordinator import Coordinator
    from desktop.cluster.placement import SplitPlan
    from desktop.inference.account import MemoryAccount

T = TypeVar("T")
_logger = logging.getLogger(__name__)
_SAVING_PATIENCE_S = 3


class ChatRunner(ModelRunner):
    info: ModelInfo  # once it has loaded
    sent_bytes = 0  # to other computers, to load it
    _drops_own_context = False

    def generate(self, request: Generate, listener: Listener, cancel: CancelToken) -> Completion:
        try:
            return self.compute(request, listener, cancel)
        except HomespunError as error:
            log.failure(error.failure)
            if error.failure.code == "device_failed":  # so that the next reply loads it again
                self.process.close(error.failure)
            raise

    def room_test(self, account: "MemoryAccount", cancel: CancelToken) -> RoomTest:
        if self.options.peers:  # a split is planned on the whole of each computer
            return lambda _: Room.NONE
        return self._fitting(
            lambda: account.room_test(self.model, self._wanted, self._may_split, cancel)
        )

    def close(self, reason: Failure) -> None:
        """Gives the chats' KV caches a moment to reach the disk."""
        if reason is OVERWRITTEN:  # what it computes now must reach neither a reply nor the disk
            self.process.close(reason)
        patience = CancelToken()
        timer = threading.Timer(_SAVING_PATIENCE_S, patience.cancel)
        timer.daemon = True
        timer.start()
        with contextlib.suppress(HomespunError, Cancelled):
            self.process.run(SaveCaches(), lambda _: None, patience)
        timer.cancel()
        super().close(reason)

    @property
    def _may_split(self) -> bool:
        return bool(self.options.peers or (self.options.peers is None and PEERS.any()))

    @property
    def _wanted(self) -> LoadOptions:
        """The person's options, over the model's own."""
        own = self.model.defaults.load
        wanted = self.options.over(replace(own, context=None) if self._drops_own_context else own)
        return replace(wanted, context=self.least_context or wanted.context)

    def _fitting(self, attempt: Callable[[], T]) -> T:
        """A context that came with the model gives way if it cannot fit. The person's does not."""
        try:
            return attempt()
        except HomespunError as error:
            if error.failure.kind != "memory" or self._wanted.context == self.options.context:
                raise
        self._drops_own_context = True
        return attempt()

    def _request(self, options: LoadOptions) -> Load:
        return Load(self.model.path, self.model.engine, options, projector=self.model.projector)

    def _start(self, free_bytes: int | None, listener: Listener, cancel: CancelToken) -> None:
        self._fitting(lambda: self._place_and_start(free_bytes, listener, cancel))
        info = self.info
        if self._drops_own_context:
            text = (
                f"The context of {self.model.defaults.load.context:,} tokens that it has in "
                f"{self.model.source} does not fit in memory, so it gets {info.context:,}."
            )
            listener(Notice(text))
        self.system_bytes = info.shares[0].size if info.shares else info.system_bytes
        self.gpu_bytes = info.gpu_bytes
        _logger.info(
            f"Loaded {self.model.name}: {info.engine} on {info.device} ({info.device_name}), "
            f"{info.gpu_layers} GPU layers, context {info.context}."
        )

    def _place_and_start(
        self, free_bytes: int | None, listener: Listener, cancel: CancelToken
    ) -> None:
        arrangement = None
        if self._may_split:
            from desktop.cluster.placement import place

            arrangement = place(self.model, self._wanted, listener, cancel)
        if arrangement:
            self._start_split(arrangement, listener, cancel)
        else:
            self._start_with_fallback(free_bytes, listener, cancel)

    def _start_split(
        self, arrangement: "SplitPlan", listener: Listener, cancel: CancelToken
    ) -> None:
        from desktop.cluster.coordinator import Coordinator

        coordinator = Coordinator(self.model, arrangement)
        split = coordinator.start(listener, cancel)
        request = replace(self._request(self._wanted), split=split)
        self._start_process(request, listener, cancel, coordinator)
        self.sent_bytes, shares = coordinator.sent_bytes, self.info.shares
        listener(Notice(f"Split across computers. {'. '.join(wording.shares(shares))}.", "split"))
        _logger.info(f"Split it as {shares}, and sent {self.sent_bytes:,} bytes.")

    def _start_with_fallback(
        self, free_bytes: int | None, listener: Listener, cancel: CancelToken
    ) -> None:
        tried_gpu = False

        def watch(event: Event) -> None:
            nonlocal tried_gpu
            tried_gpu |= isinstance(event, TryingGpu)
            if isinstance(event, Notice):
                _logger.info(event.text)
            listener(event)

        def request(options: LoadOptions) -> Load:
            return replace(self._request(options), free_bytes=free_bytes)

        try:
            self._start_process(request(self._wanted), watch, cancel)
        except HomespunError as error:
            if error.failure.kind != "crash" or not tried_gpu:
                raise
            on_cpu = LoadOptions(device="cpu").over(self._wanted)
            self._start_process(request(on_cpu), listener, cancel)
            text = "Running on the CPU, because the GPU could not be set up. "
            listener(Notice(text + error.failure.message, "gpu_failed"))

    def _start_process(
        self,
        request: Load,
        listener: Listener,
        cancel: CancelToken,
        coordinator: "Coordinator | None" = None,
    ) -> None:
        environment = environment_for(request.options.device != "cpu")
        self.process = EngineProcess(environment, coordinator.close if coordinator else None)
        if coordinator:
            coordinator.attach(self.process)
        try:
            self.info = info = self.process.run(request, listener, cancel)
            self.uses_cpu = info.gpu_layers < info.layers or info.experts_on_cpu > 0
        except BaseException as error:
            self.process.close()
            if isinstance(error, HomespunError):
                details = error.failure.details[-4000:]
                _logger.warning(f"Could not load {request.path}. {error}\n{details}")
            raise
