"""What earlier releases exported still opens, and acts as its agent did."""

import json

import numpy as np
import onnx
import pytest

from rlkit.deploy import load
from rlkit.deploy.signature import FORMAT_VERSION
from tests.compatibility.kept import EXPORTED, EXPORTS, ROOT


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_kept_file_of_each_format_acts_as_its_agent_did(version):
    file, family = EXPORTS / f"format-{version}.onnx", EXPORTED[version][0]
    metadata = {entry.key: entry.value for entry in onnx.load(file).metadata_props}
    assert json.loads(metadata["rlkit"])["format_version"] == version
    record = json.loads((ROOT / "format-1" / f"{family}.json").read_text())
    with load(file) as policy:
        how = {} if policy.deterministic else {"noise": np.zeros(1, np.float32)}  # the mean
        observations = policy.observation_space.from_jsonable(record["obs"])
        actions = [policy.act(obs, first=not step, **how) for step, obs in enumerate(observations)]
    np.testing.assert_allclose(actions, record["actions"], atol=1e-4)
