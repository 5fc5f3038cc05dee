"""The .app in a .dmg, signed and notarised when credentials are given."""

import json
import os
from pathlib import Path

from bootstrap import system
from bootstrap.shell import SetupError, run_step, say
from desktop import APP_ID
from installer.target import OLDEST_MACOS, PACKAGING, VERSION, Recipe

_IDENTITY = "HOMESPUN_SIGNING_IDENTITY"
_NOTARY_PROFILE = "HOMESPUN_NOTARY_PROFILE"  # made by `xcrun notarytool store-credentials`
_GGUF_TYPE = "org.ggml.gguf"
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def require_tools() -> None:
    system.require_compiler()
    if os.environ.get(_NOTARY_PROFILE) and not os.environ.get(_IDENTITY):
        raise SetupError(f"Apple notarises only a signed app. Set {_IDENTITY} too.")


def bundle() -> dict[str, object]:
    """The arguments of PyInstaller's BUNDLE."""
    file_type = {
        "UTTypeIdentifier": _GGUF_TYPE,
        "UTTypeDescription": "GGUF language model",
        "UTTypeConformsTo": ["public.data"],
        "UTTypeTagSpecification": {"public.filename-extension": ["gguf"]},
    }
    opens = {
        "CFBundleTypeName": "GGUF language model",
        "CFBundleTypeRole": "Viewer",
        "LSHandlerRank": "Default",
        "LSItemContentTypes": [_GGUF_TYPE],
    }
    config = {
        "CFBundleVersion": VERSION,
        "CFBundleDocumentTypes": [opens],
        "UTImportedTypeDeclarations": [file_type],
        "LSApplicationCategoryType": "public.app-category.productivity",
        "LSMinimumSystemVersion": OLDEST_MACOS,
        "NSHighResolutionCapable": True,
        "NSMicrophoneUsageDescription": "To write down what you dictate, on this computer.",
        "NSLocalNetworkUsageDescription": "To run a model with the computers that you pair.",
    }
    return {"bundle_identifier": APP_ID, "version": VERSION, "info_plist": config}


def finish_app(recipe: Recipe) -> None:
    """Without an identity, PyInstaller's ad hoc signature stays. The self-test comes after this."""
    if not os.environ.get(_IDENTITY):
        say(f"{_IDENTITY} is not set, so the app is not signed.")
        return
    app = recipe.target.app
    inside = app / "Contents/Frameworks"
    hardened: list[str | Path] = ["--options", "runtime"]
    # From the inside out, since a signature seals what is beneath it.
    _sign(*hardened, *filter(_is_code, sorted(inside.rglob("*"))))
    if frameworks := [each for each in inside.rglob("*.framework") if not each.is_symlink()]:
        _sign(*hardened, *frameworks)
    _sign(*hardened, "--entitlements", PACKAGING / "macos/entitlements.plist", app)
    run_step(["codesign", "--verify", "--deep", "--strict", app], "The signature does not hold.")


def _is_code(file: Path) -> bool:
    if file.is_symlink() or not file.is_file():
        return False
    with file.open("rb") as content:
        return content.read(4) in _MACH_O


def _sign(*arguments: str | Path) -> None:
    command = ["codesign", "--force", "--timestamp", "--sign", os.environ[_IDENTITY]]
    run_step([*command, *arguments], f"Signing failed. Check that {_IDENTITY} is in the keychain.")


def pack(recipe: Recipe, python: Path) -> list[Path]:
    target = recipe.target
    image, layout = target.download(".dmg"), target.work / "dmg.json"
    contents = [
        {"x": 130, "y": 140, "type": "file", "path": str(target.app)},
        {"x": 410, "y": 140, "type": "link", "path": "/Applications"},
    ]
    window = {"position": {"x": 200, "y": 200}, "size": {"width": 540, "height": 320}}
    look = {"title": "Homespun", "icon": str(target.icons / "homespun.icns"), "icon-size": 112}
    layout.write_text(json.dumps(look | {"format": "ULFO", "window": window, "contents": contents}))
    run_step([python, "-m", "dmgbuild", "-s", layout, "Homespun", image], "dmgbuild failed.")
    if os.environ.get(_IDENTITY):
        _sign(image)
    if profile := os.environ.get(_NOTARY_PROFILE):
        say("Waiting for Apple to notarise it...")
        submit: list[str | Path] = ["xcrun", "notarytool", "submit", image, "--wait"]
        run_step([*submit, "--keychain-profile", profile], "It could not be sent.", on_line=say)
        refused = "Apple did not notarise it. `xcrun notarytool log ID` says why."
        run_step(["xcrun", "stapler", "staple", image], refused)
    return [image]
