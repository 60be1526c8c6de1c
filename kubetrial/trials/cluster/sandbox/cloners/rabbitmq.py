"""Clones RabbitMQ's definitions: its users, virtual hosts, queues, exchanges and policies.

No message is copied, as one can be read only by taking it from its queue. Shovels and federation's
upstreams are left out too, since they would take messages from other brokers.
"""

from kubetrial.trials.cluster.sandbox.cloners.interface import Cloner

# Debian's programs on the usual path are wrappers that only root and one user may run.
_FIND_PROGRAMS = r"""
PATH=/usr/lib/rabbitmq/bin:$PATH
"""

# The seed is a line with the plugins, and a line with the definitions in base64. The broker's own
# container has the Erlang cookie, so no login is needed.
_DUMP = r"""
ask() { answer=$(rabbitmqctl -q eval "$1") && printf '%s\n' "$(echo "$answer" | tr -d '<>" \n')"; }
ask '[P || P <- rabbit_plugins:active(),
  string:find(atom_to_list(P), "peer_discovery") == nomatch].'
ask 'Definitions = maps:without([parameters], rabbit_definitions:all_definitions()),
  base64:encode(iolist_to_binary(rabbit_json:encode(Definitions))).'
"""

_START = r"""
for name in $(env | sed -n 's/^\(RABBITMQ_[A-Z0-9_]*\)=.*/\1/p'); do
  case $name in RABBITMQ_HOME | RABBITMQ_PLUGINS_DIR) ;; *) unset "$name" ;; esac
done
cd "$DATA"
export HOME="$DATA" RABBITMQ_NODENAME="clone$PORT@localhost" RABBITMQ_LOGS=-
export RABBITMQ_DIST_PORT=$((PORT % 10000 + 20000)) RABBITMQ_CONF_ENV_FILE="$DATA/none"
export RABBITMQ_CONFIG_FILE="$DATA/rabbitmq.conf" RABBITMQ_CONFIG_FILES="$DATA/none"
export RABBITMQ_ADVANCED_CONFIG_FILE="$DATA/none.config" RABBITMQ_MNESIA_BASE="$DATA/mnesia"
export RABBITMQ_LOG_BASE="$DATA" RABBITMQ_ENABLED_PLUGINS_FILE="$DATA/plugins"
sed -n '1s/$/./p' "$SEED" >plugins
sed -n 2p "$SEED" | base64 -d >definitions.json
# It listens only once the definitions are loaded.
printf '%s\n' "listeners.tcp.default = $PORT" "load_definitions = $DATA/definitions.json" \
  'loopback_users = none' 'distribution.listener.interface = 127.0.0.1' >rabbitmq.conf
exec rabbitmq-server
"""

RABBITMQ = Cloner(
    name="rabbitmq",
    images=r"rabbitmq(-\d+.*)?",
    programs=("rabbitmq-server", "beam.smp"),
    port=5672,
    size="echo 0",
    dump=_FIND_PROGRAMS + _DUMP,
    start=_FIND_PROGRAMS + _START,
)
