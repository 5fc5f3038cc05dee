"""The one step that fetches what tests need: real models, real templates and vocabularies."""

import re
import tarfile
from pathlib import Path

from bootstrap import conda, llama_build
from bootstrap.shell import cache_folder, run_step, say

ASSETS = cache_folder() / "test-assets"
MODEL_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = ASSETS / "SmolLM2-135M-Instruct"
EMBEDDER = ASSETS / "all-MiniLM-L6-v2"
RERANKER = ASSETS / "ms-marco-MiniLM-L6-v2"
WHISPER, WHISPER_BASE = ASSETS / "whisper-tiny", ASSETS / "whisper-base"
_REPOSITORIES = {
    WHISPER: "openai/whisper-tiny",
    MODEL: MODEL_REPOSITORY,
    EMBEDDER: "sentence-transformers/all-MiniLM-L6-v2",
    RERANKER: "cross-encoder/ms-marco-MiniLM-L6-v2",
}
MORE_SEARCH_MODELS = {
    ASSETS / repository.partition("/")[2]: repository
    for repository in (
        "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
        "ibm-granite/granite-embedding-30m-english",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    )
}
SMOLVLM = ASSETS / "SmolVLM-256M-Instruct"
LARGER_MODELS = (ASSETS / "SmolLM2-360M-Instruct", ASSETS / "SmolLM2-1.7B-Instruct")
TEMPLATES = ASSETS / f"llama-cpp-python-{llama_build.VERSION}"  # the vocabularies lie here too
_LINTER_PACKAGES = ("actionlint=1.7.12", "shellcheck")
WORKFLOW_LINTERS = conda.folder_of(_LINTER_PACKAGES)

_FROM_ARCHIVE = re.compile(
    r"/llama\.cpp/models/(templates/[^/]+\.jinja|ggml-vocab-(llama-spm|gemma-4|qwen35)\.gguf)$"
)
# File by file, because a mirror may serve the main branch and yet list no files for its commit.
_FETCH = r"""
import re, sys, huggingface_hub as hub
for name in hub.list_repo_files(sys.argv[1]):
    if re.search(r"(\.safetensors|config\.json|^tokenizer\.json|^chat_template\..*)$", name):
        hub.hf_hub_download(sys.argv[1], name, local_dir=sys.argv[2])
"""
# Or whichever test came first would wait for it.
_COMPILE_SANDBOX = """
import wasmtime
from desktop.tools.builtin.python import image
image.load(wasmtime.Engine())
"""


def is_fetched(folder: Path) -> bool:
    return (folder / ".complete").exists()


def fetch_model(python: Path) -> None:
    _fetch_repositories(python, _REPOSITORIES)


def fetch_large(python: Path) -> None:
    """5.7 GB, for the tests that run only when asked for."""
    folders = (SMOLVLM, *LARGER_MODELS)
    _fetch_repositories(python, {folder: f"HuggingFaceTB/{folder.name}" for folder in folders})
    _fetch_repositories(python, MORE_SEARCH_MODELS | {WHISPER_BASE: "openai/whisper-base"})


def _fetch_repositories(python: Path, repositories: dict[Path, str]) -> None:
    for folder, repository in repositories.items():
        if not is_fetched(folder):
            say(f"Fetching {repository} for the tests...")
            run_step(
                [python, "-c", _FETCH, repository, folder],
                "Could not fetch a test model. Check your connection, then try again.",
                {"HF_HUB_DISABLE_TELEMETRY": "1"},
            )
            (folder / ".complete").touch()


def fetch(python: Path) -> None:
    fetch_model(python)
    run_step([python, "-c", _COMPILE_SANDBOX], "Could not build the Python sandbox.")
    conda.fetch("actionlint", _LINTER_PACKAGES)
    if not is_fetched(TEMPLATES):
        TEMPLATES.mkdir(parents=True, exist_ok=True)
        with tarfile.open(llama_build.source_archive(python)) as archive:
            for member in archive:
                if _FROM_ARCHIVE.search(member.name) and (content := archive.extractfile(member)):
                    (TEMPLATES / Path(member.name).name).write_bytes(content.read())
        (TEMPLATES / ".complete").touch()
