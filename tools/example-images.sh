#!/usr/bin/env bash
# Loads stand-ins for the larger images into the running test cluster, unless they are there already.
# Each is busybox plus the real program, as `provision.sh programs` installs it.
#
#   example-images.sh [NAME...]
#
#   postgres   postgres:15, the default
#   locust     locustio/locust:2.40.4
#   node       node:20
#   jvm        localhost/orders:1, which examples/services/jvm/Dockerfile describes
#   go         localhost/search:1, which examples/services/go/Dockerfile describes
#   gunicorn   localhost/invoices:1, which examples/services/gunicorn/Dockerfile describes
#   redis      redis:7
#   gitea      localhost/gitea:1.25.5, which is downloaded from conda-forge when first asked for
#   jobs       localhost/jobs:1, which examples/stack/app/Dockerfile describes
#   mariadb    mariadb:10.11
#   mediawiki  localhost/mediawiki:1.39
#   tomcat     localhost/tomcat:10, with its example applications
set -euo pipefail

HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
TOOLS=${CLUSTER_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/test-cluster}
SERVICES=$HERE/../examples/services
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT

declare -A IMAGES=(
  [postgres]=docker.io/library/postgres:15
  [locust]=docker.io/locustio/locust:2.40.4
  [node]=docker.io/library/node:20
  [jvm]=localhost/orders:1
  [go]=localhost/search:1
  [gunicorn]=localhost/invoices:1
  [redis]=docker.io/library/redis:7
  [gitea]=localhost/gitea:1.25.5
  [jobs]=localhost/jobs:1
  [mariadb]=docker.io/library/mariadb:10.11
  [mediawiki]=localhost/mediawiki:1.39
  [tomcat]=localhost/tomcat:10
)

need() { [[ -e $1 ]] || { echo "no $1; run tools/provision.sh programs" >&2; exit 1; }; }
load() { "$HERE/cluster.sh" image "$IMAGE" "$@"; }

launcher() { # PROGRAM: for a program that finds its other files from its own path
  printf '#!/bin/sh\nexec %s "$@"\n' "$1" >"$WORK/${1##*/}"
  chmod 755 "$WORK/${1##*/}"
  echo "$WORK/${1##*/}=/usr/bin/${1##*/}"
}

libraries() { # FOLDER...: the system's libraries that the modules in these folders link
  find "$@" -name '*.so' -exec ldd {} + 2>/dev/null | grep -Eo '=> (/usr)?/lib/[^ ]*' | cut -c4- | sort -u
}

load_python() { # PROGRAM [PATH...]: Debian's Python, with the packages that PROGRAM needs
  local packages=$TOOLS/python/$1 version linked
  need "$packages"
  version=$(basename "$(realpath /usr/bin/python3)")
  mapfile -t linked < <(libraries "/usr/lib/$version" "$packages")
  load /usr/bin/python3 /usr/bin/python3=/usr/bin/python "/usr/lib/$version" "${linked[@]}" \
    "$packages=/usr/local/lib/$version/dist-packages" "$packages/bin/$1=/usr/local/bin/$1" "${@:2}"
}

load_postgres() {
  local home program files
  home=$(printf '%s\n' /usr/lib/postgresql/* | sort -V | tail -1)
  need "$home/bin/postgres"
  files=("/usr/share/postgresql/${home##*/}" "$home"/lib/{plpgsql,dict_snowball}.so)
  for program in initdb pg_ctl pg_dump pg_dumpall pg_isready pgbench postgres psql; do
    files+=("$home/bin/$program" "$(launcher "$home/bin/$program")")
  done
  load "${files[@]}" /usr/share/zoneinfo/UTC
}

load_locust() { load_python locust; }

load_node() {
  need /usr/bin/node
  local shared=()
  [[ ! -d /usr/share/nodejs ]] || shared=(/usr/share/nodejs) # Debian keeps parts of Node there
  load /usr/bin/node "${shared[@]}"
}

load_jvm() {
  local jdk linked
  jdk=/usr/lib/jvm/java-17-openjdk-$(dpkg --print-architecture)
  need "$jdk/bin/javac"
  "$jdk/bin/javac" -d "$WORK/classes" "$SERVICES/jvm/Orders.java"
  "$jdk/bin/jlink" --add-modules jdk.httpserver --output "$WORK/jre"
  "$WORK/jre/bin/java" -Xshare:dump >/dev/null # as Temurin has, for a quick start
  mapfile -t linked < <(libraries "$WORK/jre")
  load "$WORK/jre=/opt/java" "$WORK/classes=/app" "$(launcher /opt/java/bin/java)" \
    "${linked[@]}" /usr/bin/env # brings the dynamic loader
}

load_go() {
  need "$TOOLS/bin/go"
  CGO_ENABLED=0 "$TOOLS/bin/go" build -o "$WORK/search" "$SERVICES/go/main.go"
  load "$WORK/search=/search"
}

load_gunicorn() { load_python gunicorn "$SERVICES/gunicorn/invoices.py=/app/invoices.py"; }

load_redis() {
  need /usr/bin/redis-server
  load /usr/bin/redis-server /usr/bin/redis-cli
}

load_gitea() {
  [[ -x $TOOLS/gitea/bin/gitea ]] || micromamba create -qy -p "$TOOLS/gitea" -c conda-forge gitea=1.25.5 >&2
  printf '%s\n' root:x:0:0::/:/bin/sh git:x:1000:1000::/data:/bin/sh >"$WORK/passwd"
  load "$TOOLS/gitea/bin/gitea=/usr/local/bin/gitea" "$WORK/passwd=/etc/passwd" /usr/bin/{bash,env,git} \
    /usr/bin/git-{receive-pack,upload-pack,upload-archive} /usr/share/git-core/templates
}

load_jobs() {
  local app=$HERE/../examples/stack/app
  [[ -d $TOOLS/python/celery ]] || /usr/bin/python3 -m pip install -q --root-user-action=ignore \
    --target "$TOOLS/python/celery" -r "$app/requirements.txt" >&2
  printf '%s\n' root:x:0:0::/:/bin/sh app:x:1000:1000::/:/bin/sh >"$WORK/passwd"
  load_python celery "$app=/app" "$WORK/passwd=/etc/passwd"
}

load_mariadb() {
  "$HERE/provision.sh" applications
  load /usr/sbin/mariadbd /usr/bin/{mariadb,mariadb-dump,mariadb-install-db,my_print_defaults,resolveip} \
    /usr/share/mysql
}

load_mediawiki() {
  "$HERE/provision.sh" applications
  local modules linked name
  modules=$(php -r 'echo ini_get("extension_dir");')
  mkdir "$WORK/wiki"
  # Without its extensions and translations it is a third of the size.
  tar -C /usr/share/mediawiki -ch --ignore-failed-read --exclude='./extensions*' --exclude=./images \
    --exclude=./config --exclude=./LocalSettings.php . 2>/dev/null | tar -C "$WORK/wiki" -x
  find "$WORK/wiki" -path '*/i18n/*' -name '*.json' ! -name en.json -delete
  for name in mysqlnd mysqli xml dom xmlreader ctype fileinfo iconv intl mbstring apcu tokenizer; do
    echo "extension=$name"
  done >"$WORK/php.ini"
  printf '%s\n' zend_extension=opcache opcache.enable_cli=1 apc.enable_cli=1 >>"$WORK/php.ini"
  mapfile -t linked < <(libraries "$modules")
  load /usr/bin/php "$modules" "${linked[@]}" "$WORK/wiki=/wiki" /usr/share/zoneinfo/{UTC,Etc} \
    "$WORK/php.ini=$(php -r 'echo PHP_CONFIG_FILE_PATH;')/php.ini"
}

load_tomcat() {
  "$HERE/provision.sh" applications
  local jdk linked home=$WORK/tomcat
  jdk=/usr/lib/jvm/java-17-openjdk-$(dpkg --print-architecture)
  "$jdk/bin/jlink" --add-modules java.se,jdk.unsupported,jdk.zipfs --output "$WORK/jre"
  "$WORK/jre/bin/java" -Xshare:dump >/dev/null
  mkdir -p "$home/webapps"
  cp -rL /usr/share/tomcat10/{bin,lib} "$home"
  cp -rL /usr/share/tomcat10/skel/conf "$home/conf"
  cp -rL /usr/share/tomcat10-examples/examples "$home/webapps"
  rm -f "$home/webapps/examples/META-INF/context.xml" # which lets only loopback in
  mapfile -t linked < <(libraries "$WORK/jre")
  load "$WORK/jre=/opt/java" "$home=/tomcat" "$(launcher /opt/java/bin/java)" "${linked[@]}" /usr/bin/env
}

for name in "${@:-postgres}"; do
  IMAGE=${IMAGES[$name]:-}
  [[ -n $IMAGE ]] || { sed -n '2,/^set /s/^# \?//p' "${BASH_SOURCE[0]}" >&2; exit 2; }
  loaded=$("$HERE/cluster.sh" exec ctr -n k8s.io images list -q "name==$IMAGE")
  [[ -n $loaded ]] || "load_$name"
done
