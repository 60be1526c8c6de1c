#!/usr/bin/env bash
# Installs what the tests and `make demo-cluster` need besides Python, as far as this machine allows.
#
#   programs   Kubernetes, Helm 3 and 4 and Prometheus from conda-forge (needs micromamba), and
#              nginx, ab, PostgreSQL, Redis, Pushgateway and Chromium from Debian (needs root).
#   images     load stand-ins for public images into the running test cluster. Each is busybox plus
#              Debian's build of the real program, under the name that the examples use.
set -euo pipefail

HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
TOOLS=${CLUSTER_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/test-cluster}

programs() {
  if command -v micromamba >/dev/null; then
    "$HERE/cluster.sh" install
    [[ -x $TOOLS/helm3/bin/helm ]] ||
      micromamba create -qy -p "$TOOLS/helm3" -c conda-forge kubernetes-helm=3.19.0 >&2
  else
    echo "provision: no micromamba, so Kubernetes, Helm and Prometheus are not installed" >&2
  fi
  local packages=(apache2-utils chromium libnginx-mod-http-js nginx-light postgresql
    prometheus-pushgateway redis-server)
  if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
    echo "provision: not root on Debian, so these are not installed: ${packages[*]}" >&2
  elif ! dpkg -s "${packages[@]}" &>/dev/null; then
    apt-get update -qq >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${packages[@]}" >&2
  fi
}

images() {
  image() { "$HERE/cluster.sh" image "docker.io/$1" "${@:2}"; }
  image library/busybox:1.36
  image library/nginx:1.27 /usr/sbin/nginx
  image library/httpd:2.4 /usr/bin/ab
  image prom/prometheus:v3.5.0 "$TOOLS/bin/prometheus=/bin/prometheus"
  image prom/pushgateway:v1.11.1 /usr/bin/prometheus-pushgateway=/bin/pushgateway \
    /usr/share/prometheus/pushgateway
}

case ${1:-} in
  programs | images) "$1" ;;
  *) sed -n '2,/^set /s/^# \?//p' "${BASH_SOURCE[0]}" >&2; exit 2 ;;
esac
