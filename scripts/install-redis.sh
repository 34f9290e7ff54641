#!/usr/bin/env bash
# Installs Redis with the system's package manager, unless Redis or Valkey is on PATH.
set -euo pipefail
if command -v redis-server >/dev/null || command -v valkey-server >/dev/null; then exit 0; fi
as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
if command -v apt-get >/dev/null; then
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq redis-server
elif command -v dnf >/dev/null; then
  "${as_root[@]}" dnf install -y valkey
elif command -v brew >/dev/null; then
  brew install redis
else
  echo "Install Redis 7 or Valkey so that redis-server or valkey-server is on PATH." >&2
  exit 1
fi
