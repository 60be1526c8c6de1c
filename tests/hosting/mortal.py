"""Applies or destroys a deployment, and is killed as soon as it has made a number of writes."""

import json
import os
import signal
import sys

from kubetrial.experiments.operations import lookup
from kubetrial.files import read_hosting
from kubetrial.hosting.run import HostingRun
from kubetrial.kube.client.transport import Transport

left, target, namespace, document = json.loads(sys.argv[1])


def count_writes(owner, method, reads):
    send = getattr(owner, method)

    def counted(self, what, *arguments, **options):
        global left
        reply = send(self, what, *arguments, **options)
        left -= not what.startswith(reads)
        if left <= 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return reply

    setattr(owner, method, counted)


count_writes(Transport, "open", "GET")
if target == "sagemaker":
    from kubetrial.hosting.targets.sagemaker.service import AwsService

    count_writes(AwsService, "call", ("Describe", "Get", "List"))
if document:
    HostingRun.of_file(read_hosting(document), target=target, namespace=namespace).go()
else:
    lookup.managed("shop", namespace=namespace, context=None, local=False).destroy(
        print, purge=False
    )
