"""Checks that every starter model is still on the hub, at about its listed size."""

import sys

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.models import catalogue, variants
from desktop.models.hub import api
from desktop.models.reference import RepositoryReference

_SIZE_TOLERANCE = 0.15


def problem_with(reference: RepositoryReference, listed_gb: float | None) -> str | None:
    try:
        files = api.list_files(reference.repository, None, CancelToken()).files
    except HomespunError as error:
        return error.failure.message
    if reference.quantisation:
        variant = variants.pick(variants.gguf_variants(files), reference.quantisation)
    else:
        variant = variants.safetensors_variant(files)
    if variant is None or variant.missing:
        return f"It has no complete {reference.quantisation or 'safetensors'} model."
    if listed_gb and abs(variant.size / 1e9 / listed_gb - 1) > _SIZE_TOLERANCE:
        return f"It is {variant.size / 1e9:.2f} GB, not {listed_gb}."
    return None


def main() -> int:
    problems = []
    for entry in catalogue.entries():
        for reference, size in (
            (entry.reference("llama.cpp"), entry.gb),
            (entry.reference("mlx"), None),
        ):
            problems.append(problem_with(reference, size))
            print(f"{reference.repository}: {problems[-1] or 'ok'}")
    return 1 if any(problems) else 0


if __name__ == "__main__":
    sys.exit(main())
