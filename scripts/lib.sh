# shellcheck shell=bash
# Set-up that the scripts share. Source it. It writes to stderr alone.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Where rustup puts cargo, for shells that have not read their profile.
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

have() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    have sudo || die "there is no sudo; run this as root first: $*"
    sudo "$@"
  fi
}

install_packages() {
  have apt-get || die "install these packages, or your system's equivalents, and try again: $*"
  say "Installing system packages with apt-get: $*"
  # One unreachable repository need not stop the rest.
  as_root apt-get update -qq >&2 </dev/null || true
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "$@" >&2 </dev/null
}

# need COMMAND[:PACKAGE]...: installs the packages of the commands that are missing.
need() {
  local wanted missing=()
  for wanted; do
    have "${wanted%:*}" || missing+=("${wanted#*:}")
  done
  ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

# The same, and all that it takes to build and mount.
need_to_build_and() {
  have cargo || die "cargo is missing; install Rust first: https://rustup.rs"
  need cc:build-essential fusermount3:fuse3 "$@"
  [[ -r /dev/fuse && -w /dev/fuse ]] ||
    die "cannot open /dev/fuse, so nothing can be mounted." \
      "Try 'sudo modprobe fuse'; in Docker, pass '--device /dev/fuse --cap-add SYS_ADMIN'."
}

# Prints the folder of the newest server's programs, which Debian keeps off the PATH.
postgres_programs() {
  local found
  found=$(compgen -G '/usr/lib/postgresql/*/bin/initdb' | sort -V | tail -n 1) || found=$(command -v initdb) || return
  dirname "$found"
}

need_postgres() {
  postgres_programs >/dev/null || install_packages postgresql
  need psql:postgresql-client setpriv:util-linux
}

need_office() {
  local part
  for part in writer calc impress; do
    compgen -G "/usr/lib*/libreoffice/share/registry/$part.xcd" >/dev/null ||
      install_packages "libreoffice-$part-nogui" fonts-dejavu-core
  done
}

in_root() { (cd "$root" && "$@"); }

# build_ctxfs [CARGO FLAG...]: prints the path of the binary.
# shellcheck disable=SC2120 # Most callers have no flags.
build_ctxfs() {
  say "Building ctxfs"
  in_root cargo build --locked "$@" --message-format json-render-diagnostics |
    jq -r 'select(.target.name == "ctxfs") | .executable // empty'
}

pinned_packages() { jq -r '.dependencies | to_entries[] | "\(.key)@\(.value)"' "$1"; }

has_npm_packages() {
  local package installed
  for package in $(pinned_packages "$1"); do
    installed=$2/node_modules/${package%@*}/package.json
    [[ -f $installed && $(jq -r .version "$installed") == "${package##*@}" ]] || return 1
  done
}

# need_npm_packages MANIFEST DIR: installs what a package.json pins into DIR, unless it is there.
need_npm_packages() {
  ! has_npm_packages "$@" || return 0
  need npm
  say "Installing into ${2#"$root"/}: $(pinned_packages "$1" | paste -sd ' ')"
  mkdir -p "$2"
  cp "$1" "$2/"
  (cd -P "$2" && npm install --no-package-lock --ignore-scripts --no-audit --no-fund >&2)
}

# need_python_packages REQUIREMENTS DIR: installs them into a virtual environment, unless it has them.
need_python_packages() {
  ! cmp -s "$1" "$2/requirements.txt" || return 0
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  say "Installing into ${2#"$root"/}: $(grep -v '^#' "$1" | paste -sd ' ')"
  python3 -m venv "$2"
  "$2/bin/pip" install --quiet --disable-pip-version-check --no-compile --requirement "$1" >&2
  cp "$1" "$2/requirements.txt"
}
