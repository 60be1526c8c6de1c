"""Clones PostgreSQL by its own dump, which reads each database in one transaction.

The clone is a new cluster with the original's roles, access rules and tuning. It has none of its
settings for replication, archiving or recovery, and none of its subscriptions.
"""

from kubetrial.trials.cluster.sandbox.cloners.interface import Cloner

# Debian's packages keep the server's programs off the path.
_FIND_PROGRAMS = r"""
for folder in /usr/lib/postgresql/*/bin /usr/pgsql-*/bin; do
  if ! command -v initdb >/dev/null && [ -x "$folder/initdb" ]; then PATH=$folder:$PATH; fi
done
"""

# Only logins that are configured for this server are tried: those of the official and the Bitnami
# image, and then the clients'. A superuser is preferred, as only one can read everything.
_LOG_IN = r"""
export PGPORT="$PORT" PGCONNECT_TIMEOUT=10 PGAPPNAME=kubetrial
ask() { psql -XAtqw -v ON_ERROR_STOP=1 -c "$1"; }
secret() { if [ -n "$1" ]; then printf %s "$1"; elif [ -r "$2" ]; then cat "$2"; fi; }
own_password=$(secret "${POSTGRES_PASSWORD:-${POSTGRESQL_PASSWORD:-$PGPASSWORD}}" \
  "${POSTGRES_PASSWORD_FILE:-$POSTGRESQL_PASSWORD_FILE}")
admin_password=$(secret "${POSTGRES_POSTGRES_PASSWORD:-$POSTGRESQL_POSTGRES_PASSWORD}" \
  "${POSTGRES_POSTGRES_PASSWORD_FILE:-$POSTGRESQL_POSTGRES_PASSWORD_FILE}")
own_user=$(secret "${POSTGRES_USER:-${POSTGRESQL_USERNAME:-$PGUSER}}" "$POSTGRES_USER_FILE")
set -- "${own_user:-postgres}" "$own_password" postgres "$@" postgres "$admin_password" postgres
socket=$(sed -n "s|.* \(/.*\)/\.s\.PGSQL\.$PORT\$|\1|p" /proc/net/unix | head -n 1)
export PGHOST="${socket:-127.0.0.1}"
superuser=f user=
while [ $# -gt 0 ] && [ $superuser = f ]; do
  export PGUSER="$1" PGPASSWORD="$2" PGDATABASE="${3:-postgres}"
  if said=$(ask 'select rolsuper from pg_roles where rolname = current_user' 2>&1); then
    case $said in *t) superuser=t ;; esac
    user=$1 password=$2 database=$PGDATABASE
  fi
  shift 3
done
if [ -z "$user" ]; then
  echo "no login works, of the container's POSTGRES_USER and its clients' URLs: $said" >&2
  exit 1
fi
export PGUSER="$user" PGPASSWORD="$password" PGDATABASE="$database"
databases="from pg_database where datallowconn and not datistemplate"
[ $superuser = t ] || databases="$databases and datname = current_database()"
"""

_SIZE = r"""
ask "select sum(pg_database_size(oid)) $databases"
"""

# The lines before the dump are comments to psql, and tell the clone how to set itself up.
_DUMP = r"""
ask "select '-- superuser ' || rolname from pg_roles where oid = 10"
ask "select '-- encoding ' || pg_encoding_to_char(encoding) || E'\n-- locale ' || datcollate
  from pg_database where datname = 'template1'"
ask "select format('-- setting %s = ''%s''', name, replace(setting, '''', ''''''))
  from pg_settings where source in ('configuration file', 'command line')
  and (category ~ '^(Resource Usage|Query Tuning|Autovacuum|Vacuuming|Lock Management|Client Conn)'
    or category ~ '^(Write-Ahead Log / Checkpoints|Connections and Authentication / SSL)'
    or category = 'Customized Options' or name in ('max_connections', 'fsync')
    or name in ('synchronous_commit', 'wal_buffers', 'wal_level', 'max_wal_senders'))
  and name !~ 'tablespace|read_only|passphrase|conninfo'"
if [ $superuser = t ]; then
  ask "select pg_read_file(current_setting('hba_file'))" | sed 's/^/-- access /'
  echo '-- dump'
  exec pg_dumpall -w --no-subscriptions --no-tablespaces --lock-wait-timeout=60s -l "$database"
fi
echo '-- access host all all all md5'
echo '-- dump'
pg_dumpall -w --roles-only --no-role-passwords -l "$database"
echo "alter role \"$user\" password '$(printf %s "$password" | sed "s/'/''/g")';"
create=--create
[ "$database" != postgres ] || create=
exec pg_dump -w $create --no-subscriptions --no-tablespaces --lock-wait-timeout=60s
"""

_START = r"""
header() { sed -n "/^-- dump\$/q; s/^-- $1 //p" "$SEED"; }
unset PGHOST PGHOSTADDR PGDATABASE PGSERVICE PGOPTIONS
export PGDATA="$DATA/cluster" PGUSER="$(header superuser)" PGPORT="$PORT"

# initdb wants a name for its user, which images that run as any user give it in this way.
if ! id -un >/dev/null 2>&1; then
  echo "postgres:x:$(id -u):$(id -g)::$DATA:/bin/false" >"$DATA/passwd"
  echo "postgres:x:$(id -g):" >"$DATA/group"
  export NSS_WRAPPER_PASSWD="$DATA/passwd" NSS_WRAPPER_GROUP="$DATA/group"
  for library in /usr/lib*/libnss_wrapper.so /usr/lib/*/libnss_wrapper.so \
    /opt/bitnami/common/lib/libnss_wrapper.so; do
    if [ -e "$library" ]; then export LD_PRELOAD="$library"; fi
  done
fi
initdb -N -A trust -U "$PGUSER" -E "$(header encoding)" --locale="$(header locale)" >/dev/null
header setting >>"$PGDATA/postgresql.conf"
# A key that the original's own start-up had put in place is not here.
key=$(header setting | sed -n "s/^ssl_key_file = '\(.*\)'/\1/p")
[ -r "$key" ] || echo 'ssl = off' >>"$PGDATA/postgresql.conf"
echo "unix_socket_directories = '$DATA'" >>"$PGDATA/postgresql.conf"

pg_ctl -s -w -o "-c listen_addresses= -c fsync=off -c log_min_messages=fatal" start
export PGOPTIONS='-c statement_timeout=0'
psql -Xq -h "$DATA" -d postgres -f "$SEED" >/dev/null 2>"$DATA/errors"
if grep 'ERROR: ' "$DATA/errors" | grep -v "role \"$PGUSER\" already exists" >&2; then exit 1; fi
psql -XAt -h "$DATA" -d postgres -c 'select datname from pg_database where datallowconn' |
  while read -r name; do PGDATABASE=$name psql -Xq -h "$DATA" -c analyze; done
pg_ctl -s -w -m fast stop
header access >"$PGDATA/pg_hba.conf"
exec postgres -c listen_addresses='*'
"""

POSTGRESQL = Cloner(
    name="postgresql",
    images=r"postgres(ql)?(-\d+.*|-repmgr)?|postgis|pgvector|timescaledb(-ha)?|spilo.*",
    programs=("postgres", "postmaster"),
    port=5432,
    size=_FIND_PROGRAMS + _LOG_IN + _SIZE,
    dump=_FIND_PROGRAMS + _LOG_IN + _DUMP,
    start=_FIND_PROGRAMS + _START,
)
