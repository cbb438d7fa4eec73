#!/bin/sh
# Installs the missing ones of the named sets of Debian packages: qt opens a window, screen tests one,
# desktop checks file types, gettext and chinese make and show translations, and the others build installers.
set -e

qt="libgl1 libegl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4
    libxcb-image0 libxcb-keysyms1 libxcb-render-util0 libxcb-shape0 fonts-dejavu-core"
screen="xvfb xauth xdotool"
desktop="libglib2.0-bin shared-mime-info desktop-file-utils appstream"
gettext="gettext"
chinese="fonts-noto-cjk"
freeze="binutils xz-utils"
python="python3-venv libpython3-dev"
deb="dpkg-dev"
wine="wine wine64 nsis binutils-mingw-w64-x86-64"
zip="zip"

command -v dpkg-query >/dev/null || exit 0
missing=""
for set in "$@"; do
    for package in $(eval echo "\$$set"); do
        # Newer releases add t64 to some names.
        dpkg-query -W -f '${Status}\n' "$package" "${package}t64" 2>/dev/null | grep -q "ok installed" ||
            missing="$missing $package"
    done
done
[ -n "$missing" ] || exit 0

echo "Installing system packages:$missing"
[ "$(id -u)" = 0 ] || sudo=sudo
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $missing >/dev/null
