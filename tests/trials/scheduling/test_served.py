"""The scheduler of a run that comes over the network."""

import json
import secrets

from prefect import Flow

from kubetrial.blocks import Scheduler
from kubetrial.flows import run_experiment
from kubetrial.flows.public import prefect_api
from kubetrial.flows.served import ALLOW_LOCAL
from kubetrial.waiting import Stop
from tests.support import manifests as m
from tests.trials.scheduling.support import scheduler, worker


def test_it_is_a_block_or_text_and_never_a_file(prefect, tmp_path, monkeypatch):
    monkeypatch.setenv(ALLOW_LOCAL, "1")
    text, name = json.dumps(scheduler([worker("named")])), f"test-{secrets.token_hex(4)}"
    (path := tmp_path / "s.json").write_text(text)
    hinting = scheduler((), ("historical_resource", {"hints_file": str(path)}))

    def served(given):
        options = {"local": True, "budget": 1, "confirm": 0, "scheduler": given}
        return Flow.__call__(run_experiment, m.local_experiment(), **options, return_state=True)

    with prefect_api(Stop()):
        Scheduler(configuration=text).save(name)
        assert served(name).result().trials["namespace"].tolist() == ["named"]
        assert "Prefect has no block" in served(str(path)).message
        assert "may not name a file" in served(json.dumps(hinting)).message
