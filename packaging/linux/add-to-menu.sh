#!/bin/sh
# Gives this folder's Homespun a menu entry, the `homespun` command and .gguf files, for this user.
# With --remove it takes them away. Chats and models are never touched.
set -eu
here=$(dirname "$(readlink -f "$0")")
share=${XDG_DATA_HOME:-$HOME/.local/share}
link=$HOME/.local/bin/homespun

if [ "${1:-}" = --remove ]; then
    (cd "$here/share" && find . -type f) | while read -r file; do rm -f "$share/$file"; done
    if [ -L "$link" ]; then rm "$link"; fi
else
    mkdir -p "$share" "$(dirname "$link")"
    cp -R "$here/share/." "$share"
    ln -sf "$here/homespun" "$link"
    # The entry's own escapes come on top of those for a quoted argument.
    quoted=$(printf %s "$here/homespun" | sed 's/["`$\\]/\\&/g; s/\\/\\\\/g; s/%/%%/g')
    entry=applications/@id.desktop
    { grep -v ^Exec= "$here/share/$entry"; printf 'Exec="%s" %%f\n' "$quoted"; } > "$share/$entry"
fi
update-mime-database "$share/mime" 2> /dev/null || true
update-desktop-database "$share/applications" 2> /dev/null || true
