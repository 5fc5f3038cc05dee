"""Knowing a model before fetching it: `recommend`, `search` and `info`."""

import re
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from backends.common.units import size_text, tokens_text
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.cli.home import open_app, open_registry
from desktop.cli.inputs import read_computer
from desktop.cli.models import starter_json
from desktop.cli.options import engine_option, json_option, load_options, load_options_in
from desktop.cli.output import print_json, print_table, tell, write
from desktop.inference.estimator import Estimate
from desktop.models import catalogue, quantisations
from desktop.models.draft_models import suggested_draft_model
from desktop.models.hub.search import Sort, next_page, search
from desktop.models.model import EngineChoice, ModelChoice
from desktop.models.overview import ModelVariant, Overview, overview_of

_recalibrate_option = click.option(
    "--recalibrate", is_flag=True, help="Time this computer again, which takes a few seconds."
)


def _estimate_json(estimate: Estimate) -> dict[str, object]:
    plan, usage = estimate.plan, estimate.plan.usage
    return {
        "supported": estimate.supported,
        "fit": plan.fit,
        "verdict": estimate.verdict,
        "computers": [share.name for share in estimate.shares],
        "context": plan.context,
        "slots": plan.slots,
        "cache_type": plan.cache_type or "f16",
        "gpu_layers": max(0, plan.gpu_layers - 1),
        "expert_layers_on_cpu": plan.experts_on_cpu,
        "memory": {
            "weights": usage.weights,
            "cache": usage.cache,
            "working": usage.working,
            "total": usage.total,
            "on_gpu": usage.on_gpu,
            "free": estimate.free_bytes,
        },
        "tokens_per_s": estimate.tokens_per_s,
        "tokens_per_s_full": estimate.tokens_per_s_full,
    }


@click.command()
@_recalibrate_option
@json_option
def recommend(recalibrate: bool, as_json: bool) -> None:
    """Show how each starter model would run here, and which to take."""
    with open_app() as app:
        if recalibrate:
            app.estimator.forget()
        best, estimates = app.estimator.starters(CancelToken())
    rated = [(entry, estimates[entry.name]) for entry in catalogue.entries()]
    if as_json:
        print_json(
            [starter_json(e) | {"recommended": e is best} | _estimate_json(how) for e, how in rated]
        )
        return
    rows = [(entry.name, size_text(entry.gb * 1e9), how.summary) for entry, how in rated]
    print_table([("NAME", "SIZE", "HERE"), *rows])
    write(f"\n{best.title} suits this computer: `homespun run {best.name}`\n")


@click.command("search")
@click.argument("text", default="")
@click.option("--sort", type=click.Choice(get_args(Sort)), default="downloads")
@click.option("--page", "number", type=click.IntRange(1, 100), default=1, metavar="N")
@json_option
def search_hub(text: str, sort: Sort, number: int, as_json: bool) -> None:
    """Search Hugging Face for chat models that this computer's engines run."""
    with open_registry():  # for its mirror
        page = search(text, sort, CancelToken())
        for _ in range(number - 1):
            page = next_page(page, CancelToken())
    if as_json:
        print_json([{"name": h.id, "downloads": h.downloads, "likes": h.likes} for h in page.hits])
    elif page.hits:
        rows = [(hit.id, f"{hit.downloads:,}", f"{hit.likes:,}") for hit in page.hits]
        print_table([("NAME", "DOWNLOADS", "LIKES"), *rows])
    else:
        tell("Nothing was found. Try fewer words.")
    if page.following:
        tell(f"`--page {number + 1}` shows more.")


@click.command()
@click.argument("model")
@click.option("--card", is_flag=True, help="Print the publisher's model card too.")
@click.option(
    "--computer",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Plan for the computer that this JSON file describes.",
)
@engine_option
@load_options
@_recalibrate_option
@json_option
def info(model: str, engine: EngineChoice, card: bool, as_json: bool, **flags: Any) -> None:
    """Say whether a model will run here and how fast, without downloading it."""
    computer = read_computer(flags["computer"]) if flags["computer"] else None
    if computer and engine == "auto" and not _names_a_gguf(model):
        engine = computer.engine
    with open_app() as app:
        registry, estimator, cancel = app.registry, app.estimator, CancelToken()
        if flags["recalibrate"]:
            estimator.forget()
        overview = overview_of(ModelChoice(model, engine), registry, cancel)
        if overview.problem and not overview.variants:
            raise HomespunError.of(overview.problem)
        rate = partial(estimator.estimate_on, computer) if computer else estimator.estimate_variant
        rated = [(each, rate(each, load_options_in(flags), cancel)) for each in overview.variants]
        drafter = None
        if overview.model and overview.config and not computer:
            drafter = suggested_draft_model(overview.model, overview.config, registry.models())
    if overview.problem:
        tell(f"{overview.problem} These figures are guessed from file sizes.")
    if as_json:
        print_json(_overview_json(overview, rated) | {"draft_model": drafter and drafter.name})
        return
    write(f"{overview.name}\n{' · '.join(overview.traits)}\n\n")
    print_table(
        [
            ("VERSION", "QUALITY", "SIZE", "MEMORY", "THERE" if computer else "HERE"),
            *(_row(*each) for each in rated),
        ]
    )
    if overview.companions:
        write(f"\nCompanion files: {', '.join(overview.companions)}\n")
    if drafter:
        write(f"\n{drafter.title} can draft for it: add `--draft-model {drafter.name}`\n")
    if card:
        write(f"\n{overview.card}\n")


def _names_a_gguf(model: str) -> bool:
    return bool(re.search(r"gguf|:\w[\w-]*$", model, re.IGNORECASE))


def _row(variant: ModelVariant, estimate: Estimate) -> tuple[str, ...]:
    plan = estimate.plan
    return (
        variant.label + " (default)" * variant.is_default,
        quantisations.quality(variant.label),
        size_text(variant.config.weight_bytes),
        f"{size_text(plan.usage.total)} at {tokens_text(plan.context)}",
        estimate.summary,
    )


def _overview_json(
    overview: Overview, rated: list[tuple[ModelVariant, Estimate]]
) -> dict[str, object]:
    config = overview.config
    return {
        "name": overview.name,
        "architecture": config and config.architecture,
        "parameters": config and config.parameters,
        "trained_context": config and config.trained_context,
        "licence": overview.licence,
        "gated": overview.gated,
        "abilities": overview.abilities,
        "companions": overview.companions,
        "card": overview.card,
        "versions": [
            {
                "name": variant.choice.text,
                "quantisation": variant.label,
                "engine": variant.engine,
                "default": variant.is_default,
                "files": variant.files,
                "download_size": variant.download_size,
            }
            | _estimate_json(estimate)
            for variant, estimate in rated
        ],
    }
