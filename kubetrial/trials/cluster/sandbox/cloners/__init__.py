"""The cloners, each of which copies one kind of server with its data. Read `interface.py` first."""

from kubetrial.spec.objects import Object
from kubetrial.trials.cluster.sandbox.cloners.interface import Cloner
from kubetrial.trials.cluster.sandbox.cloners.mysql import MYSQL
from kubetrial.trials.cluster.sandbox.cloners.postgresql import POSTGRESQL
from kubetrial.trials.cluster.sandbox.cloners.rabbitmq import RABBITMQ
from kubetrial.trials.cluster.sandbox.cloners.redis import REDIS

CLONERS = {cloner.name: cloner for cloner in (POSTGRESQL, MYSQL, REDIS, RABBITMQ)}


def cloner_for(container: Object) -> Cloner | None:
    return next((cloner for cloner in CLONERS.values() if cloner.recognizes(container)), None)
