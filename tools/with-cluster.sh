#!/usr/bin/env bash
# Runs a command against a throwaway cluster that has the examples' images, and then removes it.
set -euo pipefail

HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
CLUSTER_STATE=$(mktemp -d)
export CLUSTER_STATE
trap '"$HERE/cluster.sh" down; rm -rf "$CLUSTER_STATE"' EXIT

"$HERE/provision.sh" programs
"$HERE/cluster.sh" up || { echo "To use a cluster of your own: make demo-cluster CONTEXT=name" >&2; exit 1; }
"$HERE/provision.sh" images
eval "$("$HERE/cluster.sh" env)"
"$@"
