"""`homespun bench`."""

from typing import Any

import click

from backends.planning.memory_plan import SLOTS
from backends.protocol.cancel import CancelToken
from backends.protocol.requests import Priority
from desktop.cli.home import open_app
from desktop.cli.options import engine_option, json_option, load_options, load_options_in
from desktop.cli.output import Reporter, print_json, print_table, tell
from desktop.inference import bench as timing
from desktop.inference.chat_runner import ChatRunner
from desktop.models.model import ModelChoice
from desktop.models.resolve import resolve
from desktop.models.settings import ModelSettings


@click.command()
@click.argument("model")
@click.option("--rounds", default=3, type=click.IntRange(1, 100), help="Figures are their medians.")
@click.option("--tune", is_flag=True, help="Try other load settings, and save any that are faster.")
@engine_option
@load_options
@json_option
def bench(model: str, rounds: int, tune: bool, as_json: bool, **flags: Any) -> None:
    """Measure how fast a model reads and writes on this computer."""
    cancel = CancelToken()
    with open_app() as app, Reporter() as reporter:
        registry, pool = app.registry, app.pool
        ready = resolve(ModelChoice(model, flags["engine"]), registry, reporter, cancel)
        stored = registry.settings_for(ready.name)
        options = load_options_in(flags).over(stored.load)
        if tune:
            faster = timing.tune(pool, ready, options, rounds, reporter, cancel)
            if changes := faster.changes_from(options):
                registry.save_settings(ready.name, ModelSettings(changes).over(stored))
            tell("Saved. `homespun settings` shows them." if changes else "Nothing was faster.")
            options = faster
        with pool.acquire(ChatRunner, ready, options, Priority.WINDOW, reporter, cancel) as runner:
            speed, info = timing.measure(runner, rounds, cancel), runner.info
    if as_json:
        fields = ("engine", "device", "threads", "prompt_threads", "batch", "context")
        print_json(
            {"name": ready.name, "load_s": runner.load_s, "prompt_tokens": speed.prompt_tokens}
            | {name: getattr(info, name) for name in fields}
            | {"read_tokens_per_s": speed.prefill, "tokens_per_s": speed.decode}
            | {
                "tokens_per_s_long": speed.decode_long,
                "tokens_per_s_together": speed.decode_together,
            }
        )
        return
    print_table(
        [
            ("Model", f"{ready.name}, on {info.engine} and {info.device_name or info.device}"),
            ("Loading", f"{runner.load_s:.1f} s"),
            ("Reading a prompt", f"{speed.prefill:,.0f} tokens/s"),
            ("Writing, in a new chat", f"{speed.decode:,.1f} tokens/s"),
            (
                f"Writing, after {speed.prompt_tokens:,} tokens",
                f"{speed.decode_long:,.1f} tokens/s",
            ),
            (f"Writing {SLOTS} replies at once", f"{speed.decode_together:,.1f} tokens/s in all"),
        ]
    )
