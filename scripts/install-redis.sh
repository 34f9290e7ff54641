#!/usr/bin/env bash
# Ends with Redis 7 or later, or Valkey, on PATH, or else says how to get one.
# Installs with the system's package manager only when there is neither.
set -euo pipefail

refuse() {
  echo "$1 Evenhand needs Redis 7 or later, or Valkey." >&2
  echo "Install it from https://redis.io/docs/latest/operate/oss_and_stack/install/ or with" >&2
  echo "'conda install -c conda-forge redis-server', put it first on PATH, and run this again." >&2
  exit 1
}

# Exits if there is a server. `evenhand serve` and the tests choose in this same order.
check_path() {
  local program pattern='v=(([0-9]+)[0-9.]*)'
  program=$(command -v redis-server || command -v valkey-server) || return 0
  [[ $("$program" --version) =~ $pattern ]] || refuse "$program does not tell its version."
  [ "${BASH_REMATCH[2]}" -ge 7 ] || refuse "$program is version ${BASH_REMATCH[1]}."
  exit 0
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

check_path
if command -v apt-get >/dev/null; then
  as_root apt-get update -qq
  pattern='Candidate: ([0-9]+:)?(([0-9]+)[0-9.]*)'
  [[ $(LC_ALL=C apt-cache policy redis-server) =~ $pattern ]] || refuse "apt has no redis-server."
  [ "${BASH_REMATCH[3]}" -ge 7 ] ||
    refuse "apt has only Redis ${BASH_REMATCH[2]}, so nothing was installed."
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq redis-server ||
    refuse "apt could not install Redis."
elif command -v dnf >/dev/null; then
  as_root dnf install -y valkey || refuse "dnf could not install Valkey."
elif command -v brew >/dev/null; then
  brew install redis || refuse "brew could not install Redis."
fi
check_path
refuse "Neither redis-server nor valkey-server is on PATH."
