"""Clones Redis or Valkey from the snapshot that it would send to a new replica.

The clone has the original's users and memory settings, and follows no primary.
"""

from kubetrial.trials.cluster.sandbox.cloners.interface import Cloner

# The passwords are the server's own, from its variables, command or file, and then the clients'.
_LOG_IN = r"""
cli=$(command -v redis-cli || command -v valkey-cli)
ask() { "$cli" -p "$PORT" ${user:+--user "$user"} "$@"; }
password=${REDIS_PASSWORD:-${VALKEY_PASSWORD:-$REDISCLI_AUTH}}
file=${REDIS_PASSWORD_FILE:-$VALKEY_PASSWORD_FILE}
if [ -r "$file" ]; then password=$(cat "$file"); fi
set -f
for word in $(printf %s "$COMMAND" | tr -d "\"'"); do
  case $previous,$word in
    --requirepass,\$*) password=$(printenv "$(echo "$word" | tr -d '$(){}')") || true ;;
    --requirepass,*) password=$word ;;
    *.conf) in_file=$(sed -n 's/^requirepass  *"*\([^"]*\)"*/\1/p' "$word") || true ;;
  esac
  previous=$word
done
password=${password:-$in_file}
set -- '' '' '' '' "$password" '' "$@"
while :; do
  if [ $# = 0 ]; then
    echo "no login works, of the container's REDIS_PASSWORD and its clients' URLs: $said" >&2
    exit 1
  fi
  user=$1
  if [ -n "$2" ]; then export REDISCLI_AUTH="$2"; else unset REDISCLI_AUTH; fi
  said=$(ask ping 2>&1) || true
  [ "$said" != PONG ] || break
  shift 3
done
if ask info cluster | grep -q cluster_enabled:1; then
  echo 'this is one shard of a Redis Cluster, which cannot be cloned' >&2
  exit 1
fi
"""

_SIZE = r"""
ask info memory | sed -n 's/^used_memory:\([0-9]*\).*/\1/p'
"""

# It looks at so few keys that production does not notice. A broker seldom has more.
_QUEUED = r"""
total=0
for number in $(ask info keyspace | sed -n 's/^db\([0-9]*\):.*/\1/p'); do
  lengths=$(ask -n $number scan 0 count 10000 type list | sed -n 2,51p |
    while IFS= read -r key; do ask -n $number llen "$key"; done)
  for length in $lengths; do total=$((total + length)); done
done
echo $total
"""

# The seed is the clone's settings, an empty line, and then the snapshot.
_DUMP = r"""
for name in maxmemory maxmemory-policy maxclients databases notify-keyspace-events io-threads; do
  value=$(ask config get $name | sed -n 2p)
  [ -z "$value" ] || echo "$name $value"
done
ask module list | sed -n '/^path$/{n; s/^\//loadmodule \//p;}'
ask acl list | grep '^user ' || [ -z "$REDISCLI_AUTH" ] ||
  echo "requirepass \"$(printf %s "$REDISCLI_AUTH" | sed 's/["\\]/\\&/g')\""
echo
if [ -n "$WITHOUT_JOBS" ]; then
  exit 0
elif "$cli" --help 2>&1 | grep -q 'filename of "-"'; then
  ask --rdb -
else # before Redis 7, it can only write to a file
  snapshot=$(mktemp)
  trap 'rm -f "$snapshot"' EXIT
  ask --rdb "$snapshot" >&2
  cat "$snapshot"
fi
"""

_START = r"""
cd "$DATA"
{
  while IFS= read -r line && [ -n "$line" ]; do printf '%s\n' "$line"; done >redis.conf
  cat >dump.rdb
} <"$SEED"
[ -s dump.rdb ] || rm dump.rdb
printf '%s\n' 'save ""' 'protected-mode no' >>redis.conf
server=$(command -v redis-server || command -v valkey-server)
exec "$server" ./redis.conf --port "$PORT" --logfile log
"""

# It listens while it is still loading. Without a login, only its log tells when that is over.
_READY = r"""
grep -q 'Ready to accept connections' "$DATA/log"
"""

REDIS = Cloner(
    name="redis",
    images=r"redis(-stack-server|-\d+.*)?|valkey",
    programs=("redis-server", "valkey-server"),
    port=6379,
    size=_LOG_IN + _SIZE,
    dump=_LOG_IN + _DUMP,
    start=_START,
    ready=_READY,
    holds_jobs=True,
    queued=_LOG_IN + _QUEUED,
)
