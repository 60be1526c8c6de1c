#!/usr/bin/env bash
# Installs what the tests and `make demo-cluster` need besides Python, as far as this machine allows.
#
#   programs   Kubernetes, Helm 3 and 4, Kustomize, Prometheus, k6 and Go from conda-forge (needs
#              micromamba); nginx, ab, PostgreSQL, PgBouncer, Redis, Pushgateway, Chromium, a JDK,
#              Node and two proxies from Debian (needs root);
#              and Locust, gunicorn and Flask from PyPI, for Debian's Python.
#   applications  MariaDB, RabbitMQ, MediaWiki and Tomcat from Debian, for `make long` and the benchmarks.
#   kernel     QEMU and Debian's kernel, which has cgroup v2, for `make long`.
#   images     load stand-ins for public images into the running test cluster. Each is busybox plus
#              a build of the real program, under the name that the examples use.
#              example-images.sh loads the larger ones.
set -euo pipefail

HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
TOOLS=${CLUSTER_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/test-cluster}

from_conda() { # PROGRAM PACKAGE: install it in an environment of its own, and put it on the path
  [[ ! -x $TOOLS/bin/$1 ]] || return 0
  micromamba create -qy -p "$TOOLS/$1" -c conda-forge "$2" >&2
  ln -sf "../$1/bin/$1" "$TOOLS/bin/$1"
}

from_pypi() { # NAME PACKAGE...: install them in a folder that an image can take whole
  local folder=$TOOLS/python/$1
  [[ ! -d $folder ]] || return 0
  /usr/bin/python3 -m pip install -q --root-user-action=ignore --target "$folder" "${@:2}" >&2
}

from_debian() { # PACKAGE...: fails unless this is root on Debian
  if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
    echo "provision: not root on Debian, so these are not installed: $*" >&2
    return 1
  fi
  dpkg -s "$@" &>/dev/null || {
    apt-get update -qq >&2 &&
      DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "$@" >&2
  } || exit
}

programs() {
  if command -v micromamba >/dev/null; then
    "$HERE/cluster.sh" install
    [[ -x $TOOLS/helm3/bin/helm ]] ||
      micromamba create -qy -p "$TOOLS/helm3" -c conda-forge kubernetes-helm=3.19.0 >&2
    from_conda k6 k6=1.2.3
    from_conda kustomize kustomize=5.8.1
    from_conda go go-nocgo=1.26.3
  else
    echo "provision: no micromamba, so Kubernetes and the other programs from conda-forge are not installed" >&2
  fi
  from_debian apache2-utils chromium libnginx-mod-http-js nginx-light nodejs microsocks \
    openjdk-17-jdk-headless pgbouncer postgresql prometheus-pushgateway python3-pip redis-server \
    tinyproxy-bin || return 0
  from_pypi locust locust==2.40.4 greenlet==3.2.4 # later greenlets print a traceback at exit
  from_pypi gunicorn -r "$HERE/../examples/services/gunicorn/requirements.txt"
}

applications() {
  from_debian mariadb-client mariadb-server-core mediawiki php-apcu php-cli php-fpm php-mysql \
    rabbitmq-server tomcat10-examples tomcat10-user
}

kernel() {
  from_debian busybox-static cpio qemu-system-x86
  [[ ! -e $TOOLS/kernel/vmlinuz ]] || return 0
  mkdir -p "$TOOLS/kernel"
  cd "$TOOLS/kernel"
  apt-get download -qq "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ { print $2 }')" >&2
  dpkg-deb --fsys-tarfile linux-image-*.deb | tar -xO --wildcards './boot/vmlinuz-*' >vmlinuz
  rm linux-image-*.deb
}

images() {
  image() { "$HERE/cluster.sh" image "docker.io/$1" "${@:2}"; }
  image library/busybox:1.36
  image library/nginx:1.27 /usr/sbin/nginx
  image library/httpd:2.4 /usr/bin/ab
  image grafana/k6:1.2.3 "$TOOLS/bin/k6=/usr/bin/k6" /usr/bin/env # brings the loader that k6 needs
  image prom/prometheus:v3.5.0 "$TOOLS/bin/prometheus=/bin/prometheus"
  image prom/pushgateway:v1.11.1 /usr/bin/prometheus-pushgateway=/bin/pushgateway \
    /usr/share/prometheus/pushgateway
  "$HERE/cluster.sh" image registry.k8s.io/coredns/coredns:v1.12.1 "$TOOLS/bin/coredns=/coredns"
}

case ${1:-} in
  programs | applications | kernel | images) "$1" ;;
  *) sed -n '2,/^set /s/^# \?//p' "${BASH_SOURCE[0]}" >&2; exit 2 ;;
esac
