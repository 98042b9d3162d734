"""A function that `torch.compile` traces is compiled as it is without the guard."""

import json
import sys

import pytest
from support import EXPERIMENT, execute, guard_run, script, values_of
from support.event_files import steps

import sacred_guard

pytest.importorskip("torch")

COMPILING = """
import json, torch
graphs = []

def record(graph, inputs):
    graphs.append([str(node.target) for node in graph.graph.nodes if node.op != "placeholder"])
    return graph.forward

def compiled_files():
    codes = [reference() for reference in torch._dynamo.convert_frame.output_codes.seen]
    return [code.co_filename for code in codes if code]
"""
LOGS_INSIDE = """
import sacred_guard
from torch.utils.tensorboard import SummaryWriter
if os.environ.get("OBSERVER"):
    ex.observers.append(sacred_guard.GuardObserver())

@ex.automain
def main(_run):
    writer = SummaryWriter("logs")

    @torch.compile(backend=record)
    def step(batch, number):
        loss = batch.sum() * 2
        _run.log_scalar("loss", loss, number)
        writer.add_scalar("loss", loss, number)
        writer.add_scalar("rate", 0.1, number)

    for number in range(20):
        step(torch.full((3,), float(number)), number)
    writer.close()
    json.dump(compiled_files(), open("files.json", "w"))
"""


@pytest.mark.parametrize("way", ["run", "observer"])
def test_log_calls_in_a_compiled_function_bring_none_of_the_guard_into_it(way):
    train = script(EXPERIMENT, COMPILING, LOGS_INSIDE)
    done = guard_run(train) if way == "run" else execute(sys.executable, train, OBSERVER="1")
    with open("files.json") as file:
        files = json.load(file)
    assert any(name.endswith("train.py") for name in files)
    assert not [name for name in files if name.startswith(sacred_guard.__path__[0])]
    assert "sacred_guard/" not in done.stderr and "perf_counter" not in done.stderr
    assert values_of("loss") == [6 * number for number in range(20)]
    assert steps("logs") == steps("logs", "rate") == list(range(20))


def test_an_update_function_and_an_optimizer_stay_in_one_whole_graph():
    body = """
    class Descent(torch.optim.Optimizer):
        def step(self):
            for weight in self.param_groups[0]["params"]:
                weight.sub_(weight, alpha=0.1)

    def predict(batch):
        return batch * weight

    weight = torch.ones(3)
    optimizer = Descent([weight], {})

    @torch.compile(backend=record, fullgraph=True)
    def step(batch):
        optimizer.step()
        return predict(batch).sum()

    print([step(torch.ones(3)).item() for _ in range(5)], graphs)
    """
    train = script(COMPILING, body)
    stock = execute(sys.executable, train).stdout
    assert guard_run("--update", "train:predict", train).stdout == stock and "mul" in stock
