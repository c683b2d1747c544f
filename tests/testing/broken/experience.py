"""Storages, schedulers, augmentations and rewards."""

import random
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from rlkit.xploit.scheduler import FifoScheduler
from rlkit.xploit.storage import UniformReplay
from rlkit.xplore.augmentation import Augmentation
from rlkit.xplore.reward import IntrinsicReward
from tests.testing.broken import breaks


@breaks("storage", "contents", "reward is.*rounds a field")
class RoundsRewards(UniformReplay):
    def store(self, rows):
        super().store(replace(rows, reward=rows.reward.astype(np.float16).astype(np.float32)))


@breaks("storage", "inputs", "After store, transitions.reward is")
class ClipsInPlace(UniformReplay):
    def store(self, rows):
        rows.reward.clip(0, 0.5, out=rows.reward)
        super().store(rows)


@breaks("storage", "shapes", r"sample\(1\).reward is .* \(1, 1\)")
class GivesColumns(UniformReplay):
    def sample(self, batch_size):
        batch = super().sample(batch_size)
        return replace(batch, reward=batch.reward[:, None])


@breaks("storage", "samples", "discount is 0.0 .*truncation is taken for a termination")
class StopsAtTruncation(UniformReplay):
    def store(self, rows):
        super().store(replace(rows, terminated=rows.terminated | rows.truncated))


@breaks("storage", "runs", "before is 0.*reset")
class HasNoPast(UniformReplay):
    def runs(self, index, before, after):
        return super().runs(index, 0, after)


@breaks("storage", "state", "After loading, batch.*does not put it back")
class ForgetsItsGenerator(UniformReplay):
    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.rng = np.random.default_rng(0)


@breaks("scheduler", "admits", "choose returned .* different keys")
class ChoosesOneTwice(FifoScheduler):
    def choose(self, count, now, worth):
        return self.oldest(1) * count


@breaks("scheduler", "admits", r"With 3 free places .* admitted \[0\]")
class LeavesPlacesFree(FifoScheduler):
    def admit(self, now, most=None, worth=None):
        return super().admit(now, 1, worth)


@breaks("scheduler", "determinism", "global generator of random")
class Shuffles(FifoScheduler):
    def choose(self, count, now, worth):
        return random.sample(list(self.waiting), count)


@breaks("scheduler", "state", "metrics.choices is 0")
class CountsChoices(FifoScheduler):
    choices = 0

    def choose(self, count, now, worth):
        self.choices += 1
        return self.oldest(count)

    def metrics(self):
        return {"choices": self.choices}


class Jitter(Augmentation):
    def augment(self, obs):
        return obs + self.tensor(self.rng.normal(size=obs.shape))


@breaks("augmentation", "shapes", "torch.float64.*self.tensor")
class Widens(Jitter):
    def augment(self, obs):
        return obs + torch.from_numpy(self.rng.normal(size=obs.shape))


@breaks("augmentation", "rows", "other rows.*batch axis")
class ScalesByTheBatch(Jitter):
    def augment(self, obs):
        return super().augment(obs) / obs.std()


@breaks("augmentation", "inputs", "obs is.*in place")
class AddsInPlace(Jitter):
    def augment(self, obs):
        return obs.add_(self.tensor(self.rng.normal(size=obs.shape)))


@breaks("augmentation", "varies", "one draw for the whole batch")
class DrawsOnce(Jitter):
    def augment(self, obs):
        return obs + self.rng.normal()


@breaks("augmentation", "varies", "every row back as it was")
class DropsItsResult(Jitter):
    def augment(self, obs):
        super().augment(obs)
        return obs


@breaks("augmentation", "determinism", "global generator of torch")
class DrawsFromTorch(Jitter):
    def augment(self, obs):
        return obs + torch.randn_like(obs)


@breaks("augmentation", "state", "After loading, call.*leaves something out")
class HasItsOwnGenerator(Jitter):
    def setup(self, context):
        self.noise = np.random.default_rng(context.seed)

    def augment(self, obs):
        return obs + self.tensor(self.noise.normal(size=obs.shape))


class Distance(IntrinsicReward):
    def measure(self, rows, notes):
        return np.linalg.norm(rows.next_obs[0], axis=1)


@breaks("reward", "shapes", r"notes .* \(1, 0\), not .* \(1, 2\).*note_width")
class PromisesNotes(Distance):
    note_width = 2


@breaks("reward", "rows", "each row alone.*normalises by the batch")
class RanksTheBatch(Distance):
    def measure(self, rows, notes):
        return (raw := super().measure(rows, notes)) / raw.max()


@breaks("reward", "inputs", r"After watch, rows.next_obs.0 is")
class SubtractsInPlace(Distance):
    def measure(self, rows, notes):
        rows.next_obs[0] -= rows.obs[0]
        return super().measure(rows, notes)


@breaks("reward", "passive", "Asked again.*do that in `record`")
class CountsWhenAsked(Distance):
    calls = 0

    def measure(self, rows, notes):
        self.calls += 1
        return super().measure(rows, notes) / self.calls


@breaks("reward", "gradients", "left model.weight, model.bias unchanged.*optimiser")
class NeverLearns(Distance):
    def setup(self, context):
        self.model = self.keep("model", nn.Linear(2, 2))


@breaks("reward", "determinism", "global generator of numpy.random")
class Dithers(Distance):
    def measure(self, rows, notes):
        return super().measure(rows, notes) + np.random.rand(len(rows))


@breaks("reward", "state", "After loading, bonus is.*self.keep")
class KeepsNoCount(Distance):
    seen = 0

    def record(self, rows):
        self.seen += len(rows)
        bonus, notes = super().record(rows)
        return bonus / self.seen, notes
