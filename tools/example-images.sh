#!/usr/bin/env bash
# Loads a stand-in for postgres:15, which examples/postgres uses, into the running test cluster. It is
# busybox plus Debian's PostgreSQL. The other examples' images come from `provision.sh images`.
set -euo pipefail

HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT

HOME_OF=$(printf '%s\n' /usr/lib/postgresql/* | sort -V | tail -1)
[[ -x $HOME_OF/bin/postgres ]] || { echo "no PostgreSQL; run tools/provision.sh programs" >&2; exit 1; }

files=("/usr/share/postgresql/${HOME_OF##*/}" "$HOME_OF"/lib/{plpgsql,dict_snowball}.so)
for program in initdb pg_isready pgbench postgres; do
  # They find their other files from their own path, so they stay where Debian puts them.
  printf '#!/bin/sh\nexec %s "$@"\n' "$HOME_OF/bin/$program" >"$WORK/$program"
  chmod 755 "$WORK/$program"
  files+=("$HOME_OF/bin/$program" "$WORK/$program=/usr/bin/$program")
done
"$HERE/cluster.sh" image docker.io/library/postgres:15 "${files[@]}" /usr/share/zoneinfo/UTC
