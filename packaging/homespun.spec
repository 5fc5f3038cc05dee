# PyInstaller's recipe. `python packaging/build.py` runs it, and passes the choices.
import json
import os
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, copy_metadata

from desktop.tools.builtin.python import image
from frozen import contents, icons, notices
from installer import macos, windows
from installer.target import PACKAGING, Recipe

recipe = Recipe.from_json(os.environ["HOMESPUN_RECIPE"])
target = recipe.target
icons.write_all(target.icons)

binaries = contents.engine_libraries(recipe)
data = copy_metadata("llama-cpp-python") + copy_metadata("llguidance")
data.append((str(PACKAGING.parent / "docs"), "desktop/docs"))  # the manual, for Help
# The sandbox. The default patterns miss `_libwasmtime.so`.
binaries += collect_dynamic_libs("wasmtime", search_patterns=["_*wasmtime.*"])
image.build(interpreter := target.work / image.CARRIED.name)
data.append((str(interpreter), "desktop/tools/builtin/python"))
for package in contents.DATA_OF:
    data += collect_data_files(package, excludes=["**/py.typed"])
if contents.has_mlx():
    binaries += collect_dynamic_libs("mlx")
    data += collect_data_files("mlx", includes=["**/*.metallib"]) + copy_metadata("mlx")

found = Analysis(
    [str(PACKAGING / "frozen" / name) for name in ("start_helper.py", "start_app.py")],
    pathex=[str(PACKAGING.parent), str(PACKAGING)],
    binaries=binaries,
    datas=data,
    hiddenimports=contents.modules_named_at_run_time(),
    excludes=contents.modules_left_out(),
)
binaries = [item for item in found.binaries if contents.is_wanted(item, recipe)]
binaries = contents.without_second_copies(binaries, recipe)
data = [item for item in found.datas if contents.is_wanted(item, recipe)]

# A package may be one compiled module and nothing else.
compiled = [Path(place).parts[0] for place, _, kind in binaries if kind == "EXTENSION"]
made = {
    "edition.json": json.dumps(
        {"name": target.edition, "backends": target.backends, "updates": recipe.updates}
    ),
    "LICENCES.txt": notices.compose(
        recipe,
        [name for name, _, _ in found.pure] + compiled,
        [item[0] for item in binaries if contents.is_from_the_system(item, recipe)],
    ),
}
for name, text in made.items():
    (target.work / name).write_text(text, encoding="utf-8")
    data.append((str(Path("desktop/common", name)), str(target.work / name), "DATA"))

last = ["start_helper", "pyi_rth_pyside6", "start_app"]
scripts = sorted(found.scripts, key=lambda item: last.index(item[0]) if item[0] in last else -1)
archive = PYZ(found.pure)


def program(name, console):
    extras = {}
    if target.system == "windows":
        extras = {
            "icon": str(target.icons / "homespun.ico"),
            "version": windows.version_file(target),
            "manifest": str(windows.MANIFEST),
        }
    options = [("X utf8", None, "OPTION")]  # whatever the locale, a name in any script opens
    return EXE(
        archive,
        scripts,
        options,
        exclude_binaries=True,
        name=name,
        console=console,
        upx=False,
        **extras,
    )


programs = [program("homespun", console=target.system != "macos")]
if target.system == "windows":
    programs.append(program(windows.WINDOW_PROGRAM, console=False))
folder = COLLECT(*programs, binaries, data, name="Homespun", upx=False)
if target.system == "macos":
    BUNDLE(folder, name=target.app.name, icon=str(target.icons / "homespun.icns"), **macos.bundle())
