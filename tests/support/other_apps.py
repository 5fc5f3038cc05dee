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
        (link := root / "snapshots/abc" / file).parent.mkdir(exist_ok=True)
        link.symlink_to(f"{'../' * (2 + file.count('/'))}blobs/{blob}")
    return root / "snapshots/abc"


def ollama_blob(root, content):
    data = content if isinstance(content, bytes) else content.encode()
    digest = hashlib.sha256(data).hexdigest()
    return put(root / f"blobs/sha256-{digest}", data)


def ollama_digest(blob):
    return blob.name.replace("-", ":")


def ollama_model(root, name, data, **more):
    """`more` has the content of other layers, by their kinds."""
    blobs = {kind: ollama_blob(root, content) for kind, content in ({"model": data} | more).items()}
    digests = {"template": "sha256:" + "0" * 64} | {k: ollama_digest(b) for k, b in blobs.items()}
    layers = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": digest}
        for kind, digest in digests.items()
    ]
    put(root / "manifests" / name, json.dumps({"schemaVersion": 2, "layers": layers}))
    return blobs["model"]
