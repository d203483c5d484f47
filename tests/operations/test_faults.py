"""The short form of the fault suite: each fault once, shared out between the two installations."""

import pytest

from harness import need
from wiremark.evaluation.benchmarks import faults
from wiremark.evaluation.benchmarks.faults_stage import Stage

PLANS = {
    "servers": {
        "detect": "flush_broker kill_redis freeze_redis crash_postgres freeze_worker_in_transaction",
        "audit": "kill_dispatchers crashing_item kill_worker kill_worker_parent",
        "generate": "kill_api",
        "embed": "freeze_worker",
    },
    "embedded": {
        "detect": "fill_disk freeze_child_in_transaction kill_child_in_transaction stop_worker",
        "audit": "kill_children freeze_children hanging_item",
    },
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return faults.tiny_model(tmp_path_factory.mktemp("model"))


def test_the_short_form_leaves_no_fault_out():
    planned = " ".join(names for plan in PLANS.values() for names in plan.values()).split()
    assert sorted(planned) == sorted(faults.names(embedded=False))


@pytest.mark.parametrize("installation", PLANS)
def test_every_item_has_exactly_one_result(installation, model, tmp_path):
    if installation == "servers":
        need("redis-server")
        need("initdb")
    plan = [(kind, name) for kind, names in PLANS[installation].items() for name in names.split()]
    settings = {"lease_seconds": 1, "stall_seconds": 5 if ("audit", "hanging_item") in plan else 120}
    with Stage(installation == "embedded", settings, tmpfs=False, log=tmp_path / "log") as stage:
        outcome = faults.suite(stage, plan, seed=0, model=model, batch=20, overlap=0)
    assert outcome.problems == []
    assert list(outcome.items) == list(PLANS[installation])
