"""Clones MySQL or MariaDB by its own dump, which reads InnoDB's tables in one transaction.

The clone is a new server with the original's accounts and tuning. It has no binary log, follows no
primary, joins no Galera cluster, and runs no scheduled events.
"""

from kubetrial.trials.cluster.sandbox.cloners.interface import Cloner

# MariaDB 11 has only the new names of its programs, and MySQL only the old ones.
_FIND_PROGRAMS = r"""
PATH=$PATH:/usr/sbin:/usr/libexec
client=$(command -v mariadb || command -v mysql)
"""

# Only logins that are configured for this server are tried: those of the official and the Bitnami
# images, and then the clients'. One that may read the accounts is preferred.
_LOG_IN = r"""
ask() { "$client" $address -u "$user" -BNr -e "$1"; }
secret() { if [ -n "$1" ]; then printf %s "$1"; elif [ -r "$2" ]; then cat "$2"; fi; }
root_password=$(secret "${MARIADB_ROOT_PASSWORD:-$MYSQL_ROOT_PASSWORD}" \
  "${MARIADB_ROOT_PASSWORD_FILE:-$MYSQL_ROOT_PASSWORD_FILE}")
own_password=$(secret "${MARIADB_PASSWORD:-$MYSQL_PASSWORD}" \
  "${MARIADB_PASSWORD_FILE:-$MYSQL_PASSWORD_FILE}")
set -- root "$root_password" '' "${MARIADB_USER:-${MYSQL_USER:-root}}" "$own_password" '' "$@"
is_admin= working_user=
while [ $# -gt 0 ] && [ -z "$is_admin" ]; do
  user=$1
  export MYSQL_PWD="$2"
  for address in "--protocol=tcp -h 127.0.0.1 -P $PORT" --protocol=socket; do
    said=$(ask 'select 1' 2>&1) || continue
    working_user=$user working_password=$2 working_address=$address
    if ask 'select count(*) from mysql.db' >/dev/null 2>&1; then is_admin=true; fi
    break
  done
  shift 3
done
if [ -z "$working_user" ]; then
  echo "no login works, of the container's MYSQL_ROOT_PASSWORD and its clients' URLs: $said" >&2
  exit 1
fi
user=$working_user address=$working_address
export MYSQL_PWD="$working_password"
own="('information_schema', 'mysql', 'performance_schema', 'sys')"
"""

_SIZE = r"""
ask "select coalesce(sum(data_length + index_length), 0) from information_schema.tables"
"""

# The lines before the dump are comments to the client, and tell the clone how to set itself up.
# The accounts come as rows of the grant tables, which the same release of the server reads alike.
_DUMP = r"""
ask "show global variables where variable_name in ('basedir', 'character_set_server',
  'collation_server', 'innodb_buffer_pool_size', 'innodb_flush_log_at_trx_commit',
  'innodb_log_file_size', 'innodb_redo_log_capacity', 'join_buffer_size', 'key_buffer_size',
  'lower_case_table_names', 'max_allowed_packet', 'max_connections', 'max_heap_table_size',
  'performance_schema', 'sort_buffer_size', 'sql_mode', 'table_open_cache', 'tmp_table_size',
  'transaction_isolation', 'wait_timeout')" |
  while read -r name value; do echo "-- setting loose_$name=\"$value\""; done
echo '-- dump'

dumper=$(command -v mariadb-dump || command -v mysqldump)
# With GTIDs on, MySQL's dump would otherwise lock every table for a moment.
if "$dumper" --help | grep -q set-gtid-purged; then unlocked=--set-gtid-purged=OFF; fi
dump() {
  "$dumper" $address -u "$user" --single-transaction --no-tablespaces --hex-blob $unlocked "$@"
}
databases=$(ask "select schema_name from information_schema.schemata where schema_name not in $own
  and schema_name not like '#%'")
set --
while IFS= read -r name; do [ -z "$name" ] || set -- "$@" "$name"; done <<END
$databases
END
[ $# = 0 ] || dump --routines --databases -- "$@"

if [ -n "$is_admin" ]; then
  echo 'use mysql;'
  dump --no-create-info --replace --skip-triggers --skip-add-locks mysql $(ask "select table_name
    from information_schema.tables where table_schema = 'mysql' and table_type = 'BASE TABLE'
    and table_name in ('columns_priv', 'db', 'default_roles', 'global_grants', 'global_priv',
      'procs_priv', 'role_edges', 'roles_mapping', 'tables_priv', 'user')")
else
  quoted() { printf %s "$1" | sed "s/[\\\\']/\\\\&/g"; }
  account="'$(quoted "$user")'@'%'"
  printf "create user %s identified by '%s';\n" "$account" "$(quoted "$MYSQL_PWD")"
  for name; do printf 'grant all on `%s`.* to %s;\n' "$name" "$account"; done
fi
"""

_START = r"""
unset MYSQL_HOST MYSQL_PWD MYSQL_TCP_PORT MYSQL_UNIX_PORT
server=$(command -v mariadbd || command -v mysqld)
{
  printf '%s\n' '[mysqld]' "datadir=$DATA/files" "socket=$DATA/socket" "pid_file=$DATA/pid" \
    "tmpdir=$DATA" skip_name_resolve skip_log_bin event_scheduler=OFF loose_mysqlx=OFF \
    log_bin_trust_function_creators=ON secure_file_priv="$DATA"
  [ "$(id -u)" != 0 ] || echo user=root
  sed -n '/^-- dump$/q; s/^-- setting //p' "$SEED"
} >"$DATA/my.cnf"
settings=--defaults-file=$DATA/my.cnf

if "$server" --version | grep -q MariaDB; then
  "$(command -v mariadb-install-db || command -v mysql_install_db)" "$settings" --skip-test-db \
    --skip-name-resolve --auth-root-authentication-method=normal >/dev/null
else
  "$server" "$settings" --initialize-insecure
fi
"$server" "$settings" --skip-networking --innodb-flush-log-at-trx-commit=0 &
as_root() { "$client" --no-defaults -S "$DATA/socket" -u root --max-allowed-packet=1G "$@"; }
until as_root -e 'select 1' >/dev/null 2>&1; do kill -0 $!; sleep 0.2; done
as_root <"$SEED" || { kill $!; exit 1; }
kill $!
wait
exec "$server" "$settings" --port="$PORT" --bind-address='*'
"""

MYSQL = Cloner(
    name="mysql",
    images=r"(mysql|mariadb)(-server|-galera|-\d+.*)?|percona(-server|-xtradb-cluster)?",
    programs=("mysqld", "mariadbd"),
    port=3306,
    size=_FIND_PROGRAMS + _LOG_IN + _SIZE,
    dump=_FIND_PROGRAMS + _LOG_IN + _DUMP,
    start=_FIND_PROGRAMS + _START,
)
