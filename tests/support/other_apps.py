"""Model folders, laid out as other apps lay them out."""

import hashlib
import json
import os
from pathlib import Path


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def cache_snapshot(name, files):
    """Lay files out as the hub client does: blobs, and a snapshot of links to them."""
    root = Path(os.environ["HF_HOME"], "hub", f"models--{name.replace('/', '--')}")
    for folder in ("blobs", "refs", "snapshots/abc"):
        (root / folder).mkdir(parents=True)
    (root / "refs/main").write_text("abc")
    for file, data in files.items():
        blob = hashlib.sha256(data).hexdigest()
        (root / "blobs" / blob).write_bytes(data)
        (root / "snapshots/abc" / file).symlink_to(f"../../blobs/{blob}")
    return root / "snapshots/abc"


def ollama_model(root, name, data):
    digest = hashlib.sha256(data).hexdigest()
    layers = [
        {"mediaType": "application/vnd.ollama.image.template", "digest": "sha256:" + "0" * 64},
        {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{digest}"},
    ]
    put(root / "manifests" / name, json.dumps({"schemaVersion": 2, "layers": layers}))
    return put(root / f"blobs/sha256-{digest}", data)
