#!/bin/sh
# Installs edgeasd from this checkout as a systemd service. See docs/manual/install.md.
set -eu

usage() {
    cat <<END
Usage: sudo $0 [NAME...] [--mqtt URL] [--device NAME]   install or upgrade, and start each machine NAME
       sudo $0 --dashboard [--mqtt URL]                 the same, and start the dashboard; it needs no NAME
       sudo $0 --uninstall [--purge]                    remove; --purge also deletes configs, models, history

  --mqtt, --device  are written into a new config; an existing config is never changed
  --root DIR        installs below DIR, and neither installs Debian packages nor starts anything
  EXTRAS=torch      after sudo, adds what the neural recipes need; upgrades keep it until you give EXTRAS=
END
}

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

source=$(cd "$(dirname "$0")/.." && pwd)
root='' names='' mqtt='' device='' dashboard='' action=install purge=''
while [ $# -gt 0 ]; do
    case $1 in
    --root | --mqtt | --device) [ $# -gt 1 ] || fail "$1 needs a value" ;;
    esac
    case $1 in
    --root) root=$(realpath -m "$2") && shift ;;
    --mqtt) mqtt=$2 && shift ;;
    --device) device=$2 && shift ;;
    --dashboard) dashboard=yes ;;
    --uninstall) action=uninstall ;;
    --purge) purge=yes ;;
    -h | --help) usage && exit ;;
    -*) usage >&2 && fail "unknown option $1" ;;
    '' | *[!A-Za-z0-9_-]*) fail "'$1' cannot name a machine; use letters, digits, _ and -" ;;
    *) names="$names $1" ;;
    esac
    shift
done
[ -n "$root" ] || [ "$(id -u)" = 0 ] || fail "run this with sudo"
[ -n "$root" ] || [ -d /run/systemd/system ] || fail "systemd is not running here; use 'edgeasd run' directly"
[ "$action" = install ] || [ -z "$names$dashboard" ] ||
    fail "--uninstall removes every machine; to stop one: systemctl disable --now edgeasd@NAME"
[ "$action" = uninstall ] || [ -z "$purge" ] || fail "--purge goes with --uninstall"

opt=$root/opt/edgeasd etc=$root/etc/edgeasd units=$root/etc/systemd/system
users=$root/etc/sysusers.d/edgeasd.conf command=$root/usr/local/bin/edgeasd plant=$etc/plant.yml
umask 022

live() { [ -n "$root" ] || "$@"; }

setup() { "$release/bin/python" -I -m edgeasd.service.setup "$root/var/lib/edgeasd" "$@"; }

check() { [ ! -e "$1" ] || setup topic "$1" >/dev/null || fail "the new version refuses $1, so nothing was changed"; }

uninstall() {
    live systemctl stop 'edgeasd@*.service' 'edgeasd-dashboard*.service'
    rm -f "$units"/*.wants/edgeasd@*.service "$units"/*.wants/edgeasd-dashboard.service
    rm -f "$units/edgeasd@.service" "$units/edgeasd-dashboard.service" "$users" "$command"
    rm -rf "$opt" "$root/var/cache/edgeasd"
    live systemctl daemon-reload
    if [ -n "$purge" ]; then
        rm -rf "$etc" "$root/var/lib/edgeasd" "$root/var/lib/edgeasd-dashboard" "$root/var/lib/private/edgeasd-dashboard"
        if grep -qs '^edgeasd:' "$root/etc/passwd"; then live userdel edgeasd; fi
        echo "edgeasd is removed, with its configs, models and history."
    else
        echo "edgeasd is removed. $etc and $root/var/lib/edgeasd are kept; --purge deletes them."
    fi
}

# Read from the environment itself, so that it also holds for one that an earlier installer made.
installed_extras() {
    for pair in torch:torch dask:distributed; do
        for folder in "$opt"/venv/lib/python*/site-packages/"${pair#*:}"; do
            [ ! -d "$folder" ] || echo "${pair%:*}"
        done
    done | paste -sd,
}

# The new environment is built and checked beside the old one, so a failed upgrade changes nothing.
build() {
    python=${PYTHON:-/usr/bin/python3}
    [ "$(getconf LONG_BIT)" = 64 ] || fail "edgeasd needs a 64-bit system: onnxruntime and numba have no 32-bit builds"
    if [ -z "$root" ] && [ "$(dpkg-query -Wf '${db:Status-Status} ' python3-venv libportaudio2 2>&1)" != 'installed installed ' ]; then
        apt-get update
        apt-get install -y python3-venv libportaudio2
    fi
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || fail "edgeasd needs Python 3.11 or newer"
    mkdir -p "$opt"
    release=$(mktemp -d "$opt/release-XXXXXX")
    trap 'rm -rf "$release"' EXIT
    trap 'exit 1' INT TERM HUP
    chmod 755 "$release"
    "$python" -m venv "$release"
    # /tmp can be a small share of the memory.
    export TMPDIR="$release" PIP_NO_CACHE_DIR=1
    extras=${EXTRAS-$(installed_extras)}
    case $extras in *[Tt][Oo][Rr][Cc][Hh]*)
        "$source/systemd/install-torch.sh" "$release/bin/python" ||
            fail "no CPU build of torch could be fetched, so nothing was changed; EXTRAS= goes without it"
        ;;
    esac
    "$release/bin/python" -m pip install --quiet --disable-pip-version-check "$source${extras:+[$extras]}"
    "$release/bin/python" -I -c 'import edgeasd.service.main' || fail "the new version cannot run here, so nothing was changed"
    for unit in "$units"/*.wants/edgeasd@*.service; do
        check "$etc/$(basename "${unit##*@}" .service).yaml"
    done
    check "$plant"
}

configure() {
    mkdir -p "$(dirname "$users")" "$etc"
    echo 'u edgeasd - "edgeasd" /var/lib/edgeasd' >"$users"
    # The unit adds the group too; this is for 'sudo -u edgeasd edgeasd doctor'.
    echo 'm edgeasd audio' >>"$users"
    [ "$(id -u)" != 0 ] || systemd-sysusers ${root:+--root="$root"} "$users"
    for name in $names; do
        config=$etc/$name.yaml
        [ ! -e "$config" ] || continue
        # It may come to hold a password, which the group (operators, the dashboard) has no need of.
        (umask 077 && setup write "$config" "$source/config.yaml" "$mqtt" "$device")
        [ "$(id -u)" != 0 ] || chown "$(awk -F: '$1 == "edgeasd" { print $3 }' "$root/etc/passwd")" "$config"
    done
    [ -z "$dashboard" ] || [ -e "$plant" ] || (umask 077 && setup write "$plant" "$source/systemd/plant.yml" "$mqtt" '')
}

start() {
    systemctl ${root:+--root="$root"} --quiet enable "$1"
    live systemctl start "$1"
}

install() {
    if [ -z "$names$dashboard" ] && [ ! -e "$opt/venv" ]; then
        usage >&2
        fail "name the machine, as in: sudo $0 pump1"
    fi
    build
    configure
    ln -sfn "$(basename "$release")" "$opt/venv.new"
    sync -f "$opt"
    trap - EXIT
    mv -T "$opt/venv.new" "$opt/venv"
    mkdir -p "$units" "$(dirname "$command")"
    ln -sfn "$opt/venv/bin/edgeasd" "$command"
    for unit in "$source"/systemd/*.service; do cat "$unit" >"$units/$(basename "$unit")"; done
    live systemctl daemon-reload
    live systemctl try-restart 'edgeasd@*.service' edgeasd-dashboard.service
    find "$opt" -maxdepth 1 -name 'release-*' ! -name "$(basename "$release")" -exec rm -rf {} +
    echo "$("$command" --version) is installed${extras:+, with $extras}."
    for name in $names; do
        start "edgeasd@$name.service"
        cat <<END

$name
  settings  $etc/$name.yaml, then: sudo systemctl restart edgeasd@$name
  check     sudo -u edgeasd edgeasd doctor --config $etc/$name.yaml
  watch     sudo edgeasd status --name $name
  alerts    $(setup topic "$etc/$name.yaml")
END
    done
    printf '\ndashboard\n'
    if [ -n "$dashboard" ]; then
        start edgeasd-dashboard.service
        echo "  settings  $plant, then: sudo systemctl restart edgeasd-dashboard"
    else
        echo '  start     sudo systemctl enable --now edgeasd-dashboard'
    fi
    echo '  open      http://127.0.0.1:8750/'
    echo '  password  sudo cat /var/lib/edgeasd-dashboard/password'
}

$action
