"""`EngineSession`: the real packages' errors, its logic on a stand-in, and real runs on a GPU."""

import gc
import importlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnx.parser
import pytest
import tensorrt_rtx

from rlkit.common.errors import (
    ConfigError,
    ExportError,
    MissingExtraError,
    RlkitWarning,
    SpaceError,
)
from rlkit.deploy.cuda import CudaError, Gpu, NoGpuError
from rlkit.deploy.engine import BatchProfile, EngineBuilder, find_builder
from rlkit.deploy.engine_check import why_engines_cannot_run
from rlkit.deploy.engine_contexts import MAX_GRAPHS
from rlkit.deploy.engine_runtime import EngineRuntime
from rlkit.deploy.engine_session import EngineSession
from rlkit.deploy.session import OnnxSession
from tests.deploy.stand_in_gpu import Driver, Status, driver_loads, tensorrt_on

MODEL = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 18]>
    policy (float[batch, 3] obs, int64[batch] count, uint8[batch, 3] pixel, bool[batch, 3] mask)
        => (int64[batch] total, float[batch, 3] action) {
        total = Add(count, count)
        brightness = Cast<to = 1>(pixel)
        action = Where(mask, obs, brightness)
    }
""").SerializeToString()
PORTS = {
    "inputs": [
        {"name": "obs", "dtype": "float32", "shape": ["batch", 3]},
        {"name": "count", "dtype": "int64", "shape": ["batch"]},
        {"name": "pixel", "dtype": "uint8", "shape": ["batch", 3]},
        {"name": "mask", "dtype": "bool", "shape": ["batch", 3]},
    ],
    "outputs": [
        {"name": "total", "dtype": "int64", "shape": ["batch"]},
        {"name": "action", "dtype": "float32", "shape": ["batch", 3]},
    ],
}
MAX_BATCH = MAX_GRAPHS + 4
#: More sizes than there are graphs, each met three times, with others in between.
SIZES = [*range(1, MAX_BATCH + 1)] * 3

without_a_driver = pytest.mark.skipif(driver_loads(), reason="this machine has NVIDIA's driver")


def feed_of(rows, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "mask": rng.random((rows, 3)) < 0.5,
        "obs": rng.normal(size=(3, rows)).astype(np.float32).T,  # not contiguous
        "count": rng.integers(-1000, 1000, rows),
        "pixel": rng.integers(0, 256, (rows, 3), np.uint8),
    }


def assert_answers(session, sizes):
    """Compares only after the last run, so an output that shares a buffer fails."""
    feeds = [feed_of(rows, seed) for seed, rows in enumerate(sizes)]
    for feed, (total, action) in zip(feeds, [session.run(feed) for feed in feeds], strict=True):
        np.testing.assert_array_equal(total, 2 * feed["count"])
        np.testing.assert_array_equal(action, np.where(feed["mask"], feed["obs"], feed["pixel"]))


@pytest.fixture(scope="module")
def rtx_engine():
    return find_builder("tensorrt_rtx").build(MODEL, PORTS, BatchProfile(1, 1, MAX_BATCH))


def reopen(engine, options=(), **changes):
    return EngineSession(engine.plan, engine.description | changes, "p.engine", **dict(options))


# With the real packages


@without_a_driver
def test_a_machine_with_no_driver_is_told_to_use_onnx(rtx_engine):
    with pytest.raises(NoGpuError, match=r"driver cannot be loaded.*\.onnx") as caught:
        reopen(rtx_engine)
    assert why_engines_cannot_run("tensorrt_rtx") == str(caught.value)


def test_missing_cuda_bindings_are_named(rtx_engine, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(MissingExtraError, match="needs cuda-bindings"):
        reopen(rtx_engine)
    assert "needs cuda-bindings" in why_engines_cannot_run("tensorrt_rtx")


def test_an_engine_names_its_runtime_when_only_the_other_is_installed(rtx_engine, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    message = r"p.engine, built by tensorrt 10.3.0, needs tensorrt.*\[tensorrt\].*_rtx is installed"
    with pytest.raises(MissingExtraError, match=message):
        reopen(rtx_engine, runtime="tensorrt", runtime_version="10.3.0")
    assert "[tensorrt] extra" in why_engines_cannot_run("tensorrt")


def test_an_engine_names_its_extra_when_no_runtime_is_installed(rtx_engine, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    with pytest.raises(MissingExtraError, match=r"\[tensorrt-rtx\] extra\.$"):
        reopen(rtx_engine)


def test_an_engine_names_its_runtime_when_another_is_asked_for(rtx_engine):
    with pytest.raises(ConfigError, match=r"needs tensorrt_rtx 1\..*runtime='tensorrt' cannot"):
        reopen(rtx_engine, {"runtime": "tensorrt"})


def test_another_release_is_refused_with_the_one_to_install(rtx_engine):
    message = rf"but {tensorrt_rtx.__version__} is installed. Install tensorrt-rtx==1.0.0.21"
    with pytest.raises(ExportError, match=message):
        reopen(rtx_engine, runtime_version="1.0.0.21")


def test_another_package_of_the_same_release_is_accepted():
    version = f"{tensorrt_rtx.__version__}.post1"
    assert EngineRuntime("tensorrt_rtx", version, "p.engine", None).trt is tensorrt_rtx


def test_a_description_cannot_choose_what_is_imported(rtx_engine):
    with pytest.raises(ExportError, match="'json', a runtime that this rlkit does not know"):
        reopen(rtx_engine, runtime="json")


@pytest.mark.parametrize(
    "change",
    [
        {"batch": None},
        {"batch": {"min": 4, "opt": 2, "max": 1}},
        {"inputs": []},
        {"outputs": [{"name": "total"}]},
        {"outputs": [{"name": "total", "dtype": "object", "shape": ["batch"]}]},
        {"outputs": [{"name": "total", "dtype": "int64", "shape": ["batch", -1]}]},
    ],
)
def test_a_damaged_description_is_called_that(rtx_engine, change):
    with pytest.raises(ExportError, match=r"p\.engine is damaged"):
        reopen(rtx_engine, **change)


@pytest.mark.parametrize("option", [{"device": -1}, {"cuda_graphs": "no"}, {"runtime": "rtx"}])
def test_a_bad_option_is_named(rtx_engine, option):
    with pytest.raises(ConfigError, match=f"{next(iter(option))} must be"):
        reopen(rtx_engine, option)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda plan: plan[:200], "header.size"), (lambda plan: b"junk" + plan[4:], "magicTag")],
)
def test_a_plan_that_does_not_deserialise_quotes_tensorrt(rtx_engine, damage, cause, capfd):
    runtime = EngineRuntime("tensorrt_rtx", tensorrt_rtx.__version__, "p.engine", None)
    with pytest.raises(ExportError, match=rf"(?s)cannot open p\.engine.*{cause}.*Export it again"):
        runtime.deserialize(damage(rtx_engine.plan))
    assert capfd.readouterr() == ("", "")


def test_the_back_ends_import_no_torch():
    program = (
        "import sys, rlkit.deploy.session, rlkit.deploy.engine_check as engines\n"
        "engines.why_engines_cannot_run('tensorrt_rtx')\n"
        "print({'tensorrt_rtx', 'cuda.bindings.driver', 'torch'} - set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "{'torch'}\n"


# On the stand-in


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", stand_in := Driver())
    return stand_in


@pytest.fixture
def stand_in(driver, monkeypatch):
    def open_session(version="10.3.0", fault=None, model=MODEL, changes=(), **options):
        name = "tensorrt_rtx" if version.startswith("1.") else "tensorrt"
        monkeypatch.setitem(sys.modules, name, trt := tensorrt_on(driver, version, MAX_BATCH))
        trt.fault, narrow = fault, {"int64": "int32"} if trt.is_8_6 else {}
        description = {
            side: [port | {"dtype": narrow.get(port["dtype"], port["dtype"])} for port in ports]
            for side, ports in PORTS.items()
        }
        description |= {"runtime": name, "runtime_version": version}
        description |= {"batch": {"min": 1, "opt": 1, "max": MAX_BATCH}, **dict(changes)}
        return EngineSession(model, description, "p.engine", **options), trt

    return open_session


def assert_nothing_is_held(driver):
    assert (driver.live, driver.retained, driver.depth) == ({}, 0, 0)


@pytest.mark.parametrize("cuda_graphs", [True, False])
@pytest.mark.parametrize("version", ["8.6.1", "10.3.0", "1.7.1"])
def test_each_batch_gets_its_own_answers_and_closing_frees_all(
    stand_in, driver, version, cuda_graphs
):
    session, trt = stand_in(version, cuda_graphs=cuda_graphs)
    assert_answers(session, SIZES)
    assert driver.calls.count("cuMemAlloc") == driver.calls.count("cuMemAllocHost") == 6
    assert driver.calls.count("cuStreamCreate") == 1
    assert len(trt.configs) == (MAX_GRAPHS + 1 if cuda_graphs else 1)  # one for each context
    assert ("cuGraphLaunch" in driver.calls) == (cuda_graphs and version != "1.7.1")
    session.close()
    session.close()
    assert not trt.objects
    assert_nothing_is_held(driver)
    with pytest.raises(ExportError, match="was closed"):
        session.run(feed_of(1))


def test_a_batch_size_met_before_costs_one_graph_launch(stand_in, driver):
    session, _ = stand_in()
    assert_answers(session, [2, 5])
    driver.calls.clear()
    assert_answers(session, [2])
    assert driver.calls[1:-1] == ["cuGraphLaunch", "cuStreamSynchronize"]


def test_rtx_captures_its_own_graphs_and_compiles_its_kernels_once(stand_in):
    session, trt = stand_in("1.7.1")
    assert_answers(session, SIZES)
    *graphed, shared = trt.configs
    (config,) = set(graphed)
    assert config.cuda_graph_strategy == tensorrt_rtx.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
    assert config._cache() is not None
    assert shared is None


@pytest.mark.parametrize("step", ["enqueue", "cuStreamBeginCapture", "cuGraphInstantiate"])
def test_a_failed_capture_warns_once_and_runs_without_graphs(stand_in, driver, step):
    session, _ = stand_in(fault="no capture" if step == "enqueue" else None)
    driver.faults[step] = Status.CUDA_ERROR_NOT_SUPPORTED
    with pytest.warns(RlkitWarning, match="cannot be captured") as warned:
        assert_answers(session, SIZES)
    assert (len(warned), "cuGraphLaunch" in driver.calls) == (1, False)
    session.close()
    assert_nothing_is_held(driver)


def test_threads_take_turns(stand_in):
    session, _ = stand_in()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rows: assert_answers(session, [rows] * 20), range(1, 5)))


def test_an_empty_tensor_gets_an_address_and_no_copy(stand_in, driver):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 18]> '
        "g (float[batch, 0] x) => (float[batch, 0] y) { y = Identity(x) }"
    )
    x, y = ({"name": name, "dtype": "float32", "shape": ["batch", 0]} for name in "xy")
    changes = {"inputs": [x], "outputs": [y]}
    session, _ = stand_in(model=model.SerializeToString(), changes=changes)
    assert session.run({"x": np.zeros((2, 0), np.float32)})[0].shape == (2, 0)
    assert not [call for call in driver.calls if "Memcpy" in call]


def test_a_forgotten_session_frees_the_gpu(stand_in, driver):
    assert_answers(stand_in()[0], [1, 2])
    gc.collect()
    assert_nothing_is_held(driver)


def test_8_6_refuses_an_integer_that_int32_cannot_hold(stand_in):
    session, _ = stand_in("8.6.1")
    with pytest.raises(SpaceError, match=f"'count' as int32, which cannot hold {2**31}"):
        session.run(feed_of(2) | {"count": np.array([1, 2**31])})


@pytest.mark.parametrize(("rows", "option"), [(1, "min_batch=1"), (5, "max_batch=5")])
def test_a_batch_outside_the_profile_names_the_option_that_admits_it(stand_in, rows, option):
    session, _ = stand_in(changes={"batch": {"min": 2, "opt": 2, "max": 4}})
    with pytest.raises(ExportError, match=f"batches of 2 to 4, but got {rows}.*{option}"):
        session.run(feed_of(rows))
    assert_answers(session, [2, 4])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"extra": np.zeros(2)}, "has the inputs .* but got .*'extra'"),
        ({"obs": np.zeros((1, 3), np.float32)}, r"'obs' .* \(2, 3\), but got .* \(1, 3\)"),
        ({"obs": np.zeros((2, 3))}, "'obs' as float32 .* but got float64"),
        ({"mask": np.array(True)}, "takes 'obs'"),
    ],
)
def test_a_feed_is_never_broadcast_or_cast(stand_in, change, message):
    with pytest.raises(SpaceError, match=message):
        stand_in()[0].run(feed_of(2) | change)


def test_a_description_of_other_tensors_is_refused_and_frees_the_gpu(stand_in, driver):
    with pytest.raises(ExportError, match=r"(?s)it has the tensors .*'total'.*Keep the engine"):
        stand_in(changes={"outputs": PORTS["outputs"][1:]})
    assert_nothing_is_held(driver)


def test_a_description_that_would_overrun_a_buffer_is_refused(stand_in):
    total, action = PORTS["outputs"]
    session, _ = stand_in(changes={"outputs": [total, action | {"shape": ["batch", 2]}]})
    with pytest.raises(ExportError, match=r"'action' has the shape \(1, 3\), not \(1, 2\)"):
        session.run(feed_of(1))


def test_a_description_that_overstates_the_profile_spoils_no_other_batch(stand_in):
    session, _ = stand_in(changes={"batch": {"min": 1, "opt": 1, "max": 99}}, cuda_graphs=False)
    assert_answers(session, [2])
    with pytest.raises(ExportError, match=r"cannot give 'obs' the shape \(99, 3\)"):
        session.run(feed_of(99))
    assert_answers(session, [2])


@pytest.mark.parametrize(
    ("fault", "message"),
    [("no context", r"cannot start p\.engine: OutOfMemory"), ("no run", "enqueueV3 failed")],
)
def test_a_failure_quotes_tensorrt_and_the_next_call_works(stand_in, fault, message):
    session, trt = stand_in(fault=fault)
    with pytest.raises(ExportError, match=message):
        session.run(feed_of(1))
    trt.fault = None
    assert_answers(session, [1, 1])
    assert len(trt.configs) == 1
    session.close()
    assert not trt.objects


def test_an_8_6_engine_that_cannot_share_its_profile_names_the_way_round(stand_in):
    session, _ = stand_in("8.6.1", fault="no sharing")
    with pytest.raises(ExportError, match=r"(?s)second context.*cuda_graphs=False"):
        assert_answers(session, [1, 2])
    assert_answers(stand_in("8.6.1", fault="no sharing", cuda_graphs=False)[0], [1, 2])


@pytest.mark.parametrize("function", ["cuStreamCreate", "cuMemAllocHost", "cuMemAlloc"])
def test_a_full_gpu_is_named_and_left_as_it_was(stand_in, driver, function):
    driver.faults[function] = Status.CUDA_ERROR_OUT_OF_MEMORY
    with pytest.raises(CudaError, match=f"{function} failed .*OUT_OF_MEMORY.*smaller max_batch"):
        stand_in()
    assert_nothing_is_held(driver)


def test_a_driver_without_the_gpu_says_what_it_sees(driver):
    with pytest.raises(NoGpuError, match="device=1: CUDA sees 1"):
        Gpu(1)
    driver.faults["cuInit"] = Status.CUDA_ERROR_NO_DEVICE
    with pytest.raises(NoGpuError, match=r"CUDA_ERROR_NO_DEVICE.*CUDA_VISIBLE_DEVICES"):
        Gpu(0)


@without_a_driver
def test_a_gpu_that_the_real_runtime_cannot_use_is_found_by_a_trial(driver):
    assert "tensorrt_rtx cannot open a trial engine" in why_engines_cannot_run("tensorrt_rtx")
    assert_nothing_is_held(driver)


def test_nothing_stops_engines_where_the_trial_runs(driver, monkeypatch):
    build, trt = EngineBuilder.build, tensorrt_on(driver, tensorrt_rtx.__version__, 2)
    both = SimpleNamespace(**{**vars(tensorrt_rtx), "Runtime": trt.Runtime})

    def build_for_the_stand_in(self, model, *arguments):
        return SimpleNamespace(plan=model, description=build(self, model, *arguments).description)

    monkeypatch.setattr(EngineBuilder, "build", build_for_the_stand_in)
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", both)
    assert why_engines_cannot_run("tensorrt_rtx") is None
    assert "cuMemcpyDtoHAsync" in driver.calls
    assert_nothing_is_held(driver)


# On a GPU


@pytest.fixture(params=["tensorrt", "tensorrt_rtx"])
def runtime(request):
    """Skips by what is installed, so that a fault in rlkit's own trial cannot hide these tests."""
    pytest.importorskip(request.param)
    capability = importlib.import_module("torch").cuda.get_device_capability()
    is_rtx_target = capability in [(8, 0), (8, 6), (8, 9)] or capability >= (12, 0)
    if request.param == "tensorrt_rtx" and not is_rtx_target:
        pytest.skip(f"TensorRT-RTX does not target compute capability {capability}")
    return request.param


@pytest.mark.gpu
@pytest.mark.filterwarnings("error::rlkit.common.errors.RlkitWarning")
@pytest.mark.parametrize("cuda_graphs", [True, False])
def test_a_real_engine_answers_at_every_batch_size(runtime, cuda_graphs):
    assert why_engines_cannot_run(runtime) is None
    engine = find_builder(runtime).build(MODEL, PORTS, BatchProfile(1, 1, MAX_BATCH))
    session = reopen(engine, {"cuda_graphs": cuda_graphs})
    assert_answers(session, SIZES)
    with ThreadPoolExecutor(1) as pool:  # a thread with no CUDA context of its own
        pool.submit(assert_answers, session, [1, 2]).result()
    session.close()


@pytest.mark.gpu
def test_a_real_engine_acts_as_its_onnx_file_does(runtime, shipped):
    model, signature = shipped.path.read_bytes(), shipped.policy.signature
    engine = find_builder(runtime).build(model, signature.to_json(), BatchProfile(1, 1, 8))
    session, source = reopen(engine), OnnxSession(model)
    for obs, mask in shipped.play(20):
        feed = signature.feed(signature.obs.accept(obs)[0], None if mask is None else mask[None])
        for found, expected in zip(session.run(feed), source.run(feed), strict=True):
            np.testing.assert_allclose(found.astype(float), expected.astype(float), atol=1e-3)


@pytest.mark.gpu
def test_a_real_gpu_refuses_a_damaged_plan_and_a_device_that_it_lacks(runtime):
    engine = find_builder(runtime).build(MODEL, PORTS, BatchProfile(1, 1, 2))
    with pytest.raises(ExportError, match=r"cannot open p\.engine"):
        EngineSession(engine.plan[:200], engine.description, "p.engine")
    with pytest.raises(NoGpuError, match="device=999"):
        reopen(engine, {"device": 999})
