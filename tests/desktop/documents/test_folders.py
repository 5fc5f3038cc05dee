import base64
import json
import random
import shutil
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.documents import attach
from desktop.documents.folders import FolderListing

NEVER = CancelToken()
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="it compares with git")


def fill(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return root


def listed(folder):
    return sorted(FolderListing(folder, NEVER).files)


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True).stdout


def listed_by_git(folder):
    names = git(folder, "ls-files", "-z", "--others", "--exclude-standard").decode().split("\0")
    return sorted(name for name in names if name and not name.endswith(".gitignore"))


@pytest.fixture
def read(app):
    documents = app.documents
    return lambda path: documents.blobs.contents(documents.attach(path, lambda _: None, NEVER))


def private(form=forms.PrivateFormat.OpenSSH):
    is_ssh = form == forms.PrivateFormat.OpenSSH
    key = (
        ed25519.Ed25519PrivateKey.generate() if is_ssh else ec.generate_private_key(ec.SECP256R1())
    )
    return key.private_bytes(forms.Encoding.PEM, form, forms.NoEncryption()).decode()


def test_private_keys_are_known_by_name_and_by_content(read, tmp_path):
    pem, body = private(forms.PrivateFormat.PKCS8), "A" * 64
    keys = {
        "id_rsa": "words",
        "id_ed25519_work.bak": "words",
        "server.PPK": "words",
        "deploy": private(),
        "old.txt": private(forms.PrivateFormat.TraditionalOpenSSL),
        "wide.txt": pem.encode("utf-16"),
        "late.md": "# Notes\n" * 5000 + pem,
        "account.json": json.dumps({"private_key": pem}),
        "page.html": f"<p>{pem}</p>",
        "bare": "".join(pem.splitlines()[1:-1]),
        "kube.yaml": b"client-key-data: " + base64.b64encode(pem.encode()),
        "putty": f"PuTTY-User-Key-File-3: ssh-ed25519\r\nPrivate-Lines: 1\r\n{body}",
        "pgp.asc": f"-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n{body}",
        "ssh2": f"---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----\nComment: me\n{body}",
        "age": f"AGE-SECRET-KEY-1{body}",
        "wg0.conf": f"[Interface]\nPrivateKey = {body[:43]}=",
        "jwk.json": json.dumps({"kty": "OKP", "d": body}),
    }
    others = {
        "id_rsa.pub": f"ssh-rsa {body}",
        "parser.py": 'START = "-----BEGIN PRIVATE KEY-----"\n',
        "public.asc": f"-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n{body}",
    }
    contents = read(fill(tmp_path / "folder", keys | others))
    assert [file.name for file in contents.files] == list(others)
    assert {note.split()[0] for note in contents.left_out if note.endswith(" key.")} == set(keys)


def test_a_key_that_an_earlier_reading_let_in_is_screened_again(read, tmp_path, monkeypatch):
    folder = fill(tmp_path / "folder", {"deploy": private(), "note": "words"})
    with monkeypatch.context() as patch:
        patch.setattr(attach, "holds_key", lambda _: False)
        patch.setattr(attach, "_SCREENING", 0)
        assert len(read(folder).files) == 2
    assert [file.name for file in read(folder).files] == ["note"]


@pytest.mark.parametrize("bad", ["build\\", "!", "[z-a]", "[", "[[:odd:]]", "*a" * 40 + "b"])
def test_a_bad_line_costs_only_itself(tmp_path, bad):
    files = dict.fromkeys(["before", "after", "a" * 60], "")
    folder = fill(tmp_path / "folder", files | {".gitignore": f"\ufeffbefore\r\n{bad}\r\nafter"})
    assert listed(folder) == ["a" * 60]


def test_rules_come_from_the_root_of_a_linked_work_tree_and_the_global_file(tmp_path):
    rules = {
        "user/.gitconfig": "[user]\nname = me\n[core]\n\texcludesFile = ~/mine ; note",
        "user/mine": "personal",
        "main/.git/config": "[core]\nignorecase = true",
        "main/.git/info/exclude": "local",
        "main/.git/worktrees/tree/commondir": "../..\n",
        "tree/.git": "gitdir: ../main/.git/worktrees/tree\n",
        "tree/.gitignore": "*.LOG\n/sub/out/",
        "tree/sub/.gitignore": "!kept.log",
        ".gitignore": "note",
    }
    names = ["personal", "local", "a.log", "kept.log", "note", "out/made"]
    fill(tmp_path, rules | {f"tree/sub/{name}": "" for name in names})
    assert listed(tmp_path / "tree/sub") == ["kept.log", "note"]
    with pytest.raises(HomespunError, match=r"out is ignored by the git repository.*one by one"):
        listed(tmp_path / "tree/sub/out")


@pytest.mark.slow
@needs_git
@pytest.mark.parametrize("seed", range(4))
def test_random_rules_leave_out_what_git_does(tmp_path, seed):
    draw, folders = random.Random(seed), ["", "a/", "a/b/", "a/b/a/", "b/"]
    names = ["x", "z", "ab", "a.log", "x y", "é", "!x", "#x", "[x]", "-"]
    root = fill(tmp_path / "tree", {folder + name: "" for folder in folders for name in names})
    git(root, "init", "-q")
    pieces = [*names, "a", "b", "a", "b", "*", "**", "?", "??", "*.log", "a*", "*b", "*a*o*"]
    pieces += ["[z-a]", "[a-x]", "[!a]", "[^x]*", "[[:alpha:]]", "[]x]", "[x-]", "[", "[]", "[!]"]
    pieces += ["x\\", "\\!x", "\\#x", "\\[x]", "x\\ y", "x\\ ", "[a/x]", "[\\a-\\z]", ""]

    def line():
        glob = "/".join(draw.choices(pieces, k=draw.choice([1, 1, 1, 2, 2, 3])))
        start, end = draw.choice(["", "", "", "!", "!", "/", "!/"]), draw.choice(["", "", "/", " "])
        return start + glob + end + draw.choice(["\n", "\r\n"])

    for _ in range(60):
        rules = {
            name: draw.choice(["", "\ufeff"]) + "".join(line() for _ in range(draw.randrange(6)))
            for name in (".git/info/exclude", ".gitignore", "a/.gitignore", "a/b/.gitignore")
        }
        fill(root, rules)
        for folder in (root, root / "a", root / "a/b"):
            try:
                ours = listed(folder)
            except HomespunError:
                ours = []
            assert ours == listed_by_git(folder), (folder, rules)
