#!/usr/bin/env bash
# Lints the protos and generates their stubs. With --check, fails on drift and writes nothing.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PWD/.venv-protos/bin:$PATH"

buf lint protos
target=client
if [ "${1:-}" = --check ]; then
  target=$(mktemp -d)
  trap 'rm -r "$target"' EXIT
  # The protos of the last release, as a buf image; see docs/contributing.md.
  buf breaking protos --against protos/released.binpb
fi
protoc=(python -m grpc_tools.protoc -Iprotos)
"${protoc[@]}" --python_out="$target" --mypy_out="quiet:$target" protos/evenhand/v1/*.proto
"${protoc[@]}" --grpc_python_out="$target" --mypy_grpc_out="quiet:$target" protos/evenhand/v1/*service.proto
if [ "$target" != client ]; then
  diff -r -x __init__.py -x __pycache__ "$target/evenhand/v1" client/evenhand/v1 ||
    { echo "The stubs differ from the protos: run 'make stubs'." >&2; exit 1; }
fi
