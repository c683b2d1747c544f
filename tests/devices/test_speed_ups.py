"""Pinned copies, prefetching, bfloat16 and CUDA graphs change speed, and say if they are on."""

import gc
import re
import runpy
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn

import rlkit
from rlkit.agent import DQN
from rlkit.agent.core.graphs import Graphs
from rlkit.common import transfers
from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.common.network import seeded, to_tensor
from rlkit.kernels.convnet import ConvNet
from rlkit.kernels.mlp import Mlp
from rlkit.xploit.encoder import MnihCnnEncoder
from rlkit.xploit.storage import HotColdReplay
from tests.devices import tours
from tests.devices.stand_in_cuda import Graph, Stream
from tests.matrix import cells

BOX, CHOICE = cells.env_for("vector", "box"), cells.env_for("vector", "discrete")
IMAGES = cells.env_for("image", "box")


def assert_alike(a, b):
    """To the bit on the stand-in. A real GPU may add in another order from one run to the next."""
    ours, theirs = ({k: t.cpu() for k, t in x.state_dict().items()} for x in (a, b))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=5e-3 if a.device == "cuda" else 0)


def captured(agent):
    state = agent.describe().accelerator["CUDA graphs"]
    assert state.startswith("on: "), state
    return int(state.split()[1])


# DrAC takes two passes before one backward, and SAC one through a critic whose weights are frozen.
@pytest.mark.parametrize(("name", "env"), [("drac", BOX), ("sac", BOX), ("drqv2", IMAGES)])
def test_graphs_give_the_updates_of_plain_passes(name, env, device):
    graphed, plain = (tours.small(name, env, device, cuda_graphs=on) for on in (True, False))
    for agent in (graphed, plain):
        agent.train(48 if name == "drac" else 24)
    assert_alike(graphed, plain)
    assert captured(graphed) >= 3
    assert plain.describe().accelerator["CUDA graphs"] == "off: cuda_graphs=False"
    assert not any("forward" in vars(layer) for layer in graphed.actor.modules())


def test_a_graph_is_replayed_from_the_third_update_until_its_network_changes(stand_in):
    mlp, x = Mlp((3, 4, 2), "relu").to(stand_in), torch.ones(5, 3, device=stand_in)
    graphs = Graphs(mlp, stand_in)

    def replays():
        before = Graph.replays
        with graphs.replaying():
            y = mlp(x)
        assert torch.equal(y, mlp(x))
        return Graph.replays - before

    assert [replays() > 0 for _ in range(4)] == [False, False, True, True]
    mlp.layers[0].weight.data = mlp.layers[0].weight.detach() + 1
    assert [replays() > 0 for _ in range(3)] == [False, False, True]
    mlp.layers[0].register_forward_hook(lambda layer, given, output: 2 * output)
    assert not any(replays() for _ in range(3))


def captured_on(device, network, x):
    graphs = Graphs(network, device)
    for _ in range(3):
        with graphs.replaying():
            network(x)
    return graphs


def test_a_gradient_that_a_graph_would_get_wrong_is_refused(device):
    # An error in a backward pass on the stand-in ends its process, so the CPU takes its place.
    real = device == "cuda"
    capture = torch.cuda.make_graphed_callables if real else lambda plain, *_, **__: plain
    x = torch.ones(5, 3, device=device if real else "cpu", requires_grad=True)
    mlp = Mlp((3, 4, 2), "elu").to(x.device)
    with mock.patch.object(torch.cuda, "make_graphed_callables", capture):
        graphs = captured_on(device, mlp, x)
    with graphs.replaying(), pytest.raises(ConfigError, match="second derivative"):
        torch.autograd.grad(mlp(x).sum(), x, create_graph=True)
    with graphs.replaying():
        loss = mlp(x).sum()
        loss.backward(retain_graph=True)
        with pytest.raises(ConfigError, match=r"second backward pass.*cuda_graphs=False"):
            loss.backward()


def test_nothing_is_collected_and_no_inner_network_is_captured_amid_a_capture(device):
    network, collects = ConvNet(Mlp((3, 4, 2), "tanh")).to(device), []
    capture = torch.cuda.make_graphed_callables

    def watching(*args, **kwargs):
        collects.append(gc.isenabled())
        return capture(*args, **kwargs)

    with mock.patch.object(torch.cuda, "make_graphed_callables", watching):
        graphs = captured_on(device, network, torch.ones(5, 3, device=device))
    assert (collects, len(graphs), gc.isenabled()) == ([False], 1, True)


def waiting_for_the_host(self, x, frozen=False):
    x.sum().item()
    return self._reference(x, frozen)


@pytest.mark.parametrize("fault", ["waits", "replays nothing"])
def test_a_graph_that_fails_is_given_up_with_a_warning_and_no_harm(fault, device):
    graphed, plain = (tours.small("sac", BOX, device, cuda_graphs=on) for on in (True, False))
    broken = mock.patch.object(Mlp, "forward", waiting_for_the_host)
    if fault == "replays nothing":
        broken = mock.patch.object(torch.cuda.CUDAGraph, "replay")
    with broken, pytest.warns(RlkitWarning, match="without CUDA graphs") as warned:
        graphed.train(24)
    plain.train(24)
    assert sum(w.category is RlkitWarning for w in warned) == 1
    assert_alike(graphed, plain)
    assert graphed.describe().accelerator["CUDA graphs"].startswith("off: a capture failed")


class Watched(DQN):
    def update(self, batch):
        index = batch.index.cpu().numpy()
        stored = self.storage.observations(index)[0]  # which refuses a row that it does not hold
        np.testing.assert_array_equal(batch.obs.cpu(), stored.astype(np.float32))
        self.seen.append(index.tolist())
        return super().update(batch)


def watched(device, **options):
    usual = {"hidden": (8,), "batch_size": 8, "learning_starts": 8, "cuda_graphs": False}
    agent = Watched(CHOICE, device=device, **usual | {"num_envs": 4} | options)
    agent.seen = []
    return agent


def test_prefetching_draws_the_same_batches_from_a_uniform_replay(device):
    options = {"train_every": 3, "gradient_steps": 2, "storage": {"capacity": 24}}
    ahead, plain = (watched(device, prefetch=on, **options) for on in (True, False))
    for agent in (ahead, plain):
        agent.train(36)
    assert ahead.seen == plain.seen
    assert len(ahead.seen) == 2 * (36 // 3 - 8 // 3)
    assert ahead.describe().accelerator["prefetch"] == "on"
    assert plain.describe().accelerator["prefetch"] == "off: prefetch=False"


def test_only_updates_that_follow_another_at_once_are_prefetched(stand_in):
    copies = []
    for num_envs in (1, 2, 4):
        before, agent = Stream.side_copies, watched(stand_in, num_envs=num_envs)
        agent.train(8 + num_envs)
        copies.append(Stream.side_copies - before)
        assert (agent.describe().accelerator["prefetch"] == "on") == (num_envs > 1)
    assert copies[1] > 0
    assert copies == [0, copies[1], 3 * copies[1]]


@pytest.mark.parametrize("storage", ["prioritized", "hot_cold"])
def test_a_prefetching_agent_with_priorities_resumes_exactly(storage, device, tmp_path):
    whole, first = (watched(device, storage=storage) for _ in range(2))
    whole.train(24)
    first.train(16)
    second = rlkit.load(first.save(tmp_path), CHOICE, agent=Watched, device=device)
    second.seen = first.seen
    second.train(8)
    assert second.seen == whole.seen
    assert_alike(second, whole)


def test_a_batch_is_drawn_again_if_the_replay_has_dropped_rows_since(device):
    replay = HotColdReplay(hot_capacity=64, cold_capacity=8, max_age=2)
    agent = watched(device, storage=replay, batch_size=32, n_step=1)
    agent.train(40)
    assert len(agent.seen) == 40 - 8
    assert len(replay) < 40


def test_a_copy_holds_what_the_array_had_when_it_was_sent(device):
    array = np.arange(6.0).reshape(2, 3)
    sent = to_tensor(array.T, device)
    array[:] = -1
    assert (sent.dtype, sent.tolist()) == (torch.float32, [[0, 3], [1, 4], [2, 5]])


def test_copies_go_on_unpinned_if_pinning_fails(device):
    failing = mock.patch.object(torch.Tensor, "pin_memory", side_effect=RuntimeError("no memory"))
    agent = tours.small("ppo", BOX, device)
    assert agent.describe().accelerator["pinned copies"] == "on"
    with mock.patch.dict(transfers.UNPINNED), failing as pin:
        with pytest.warns(RlkitWarning, match="will be slower"):
            agent.train(8)
        assert (agent.updates, pin.call_count) == (1, 1)
        assert "pinned copies off: pinning failed: no memory" in agent.describe()


def test_a_cnn_learns_in_bfloat16_on_a_gpu_and_all_else_is_float32(device):
    if torch.cuda.get_device_capability(device)[0] < 8:
        pytest.skip("this GPU has no bfloat16")
    for precision, learns_in in (("auto", torch.bfloat16), ("float32", torch.float32)):
        agent = tours.small("ppo", IMAGES, device, encoder=MnihCnnEncoder(8, precision=precision))
        seen = set()

        def note(name, layer, given, output, seen=seen):
            seen.add((name, torch.is_grad_enabled(), output.dtype))

        agent.encoder.layers[0].register_forward_hook(partial(note, "cnn"))
        agent.policy.register_forward_hook(partial(note, "head"))
        agent.train(8)
        wide = {("cnn", False), ("head", False), ("head", True)}
        assert seen == {("cnn", True, learns_in), *((*key, torch.float32) for key in wide)}
        assert (agent.describe().accelerator["bfloat16"] == "on") == (precision == "auto")


def test_dropout_follows_the_agents_seed_and_leaves_the_devices_generator_alone(device, tmp_path):
    def encoder():
        with seeded(0):
            return nn.Sequential(nn.Linear(5, 16), nn.Dropout(0.5))

    backend = torch.get_device_module(device)
    whole, first = (tours.small("ppo", BOX, device, encoder=encoder(), lr=0.1) for _ in range(2))
    before = backend.get_rng_state()
    whole.train(16)
    assert torch.equal(backend.get_rng_state(), before)
    torch.rand(3, device=device)
    first.train(8)
    second = rlkit.load(first.save(tmp_path), BOX, device=device, encoder=encoder())
    second.train(8)
    assert_alike(second, whole)


def benchmark(*arguments):
    script = Path(__file__).parents[2] / "hub" / "benchmarks" / "gpu.py"
    return runpy.run_path(str(script))["main"]([*arguments, "--rounds=1", "--steps=8", "--batch=1"])


@pytest.mark.gpu
def test_the_benchmark_gives_ratios_on_a_gpu(capsys):
    assert benchmark() == 0
    assert re.search(r"^CUDA graphs +\d+\.\d\d×", capsys.readouterr().out, re.MULTILINE)


def test_the_benchmark_refuses_a_missing_gpu_and_gives_the_cpu_no_ratio(capsys):
    with pytest.raises(SystemExit, match="2"):
        benchmark("--device=cuda:99")
    assert "needs a GPU" in capsys.readouterr().err
    assert benchmark("--device=cpu") == 0
    assert capsys.readouterr().out.count("no ratio") == 4
