"""PPO on a reward model of preferences (Christiano et al. 2017; Ouyang et al. 2022)."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np

from rlkit.agent.core.speaking import SPEAKING
from rlkit.agent.on_policy import OnPolicyAgent
from rlkit.agent.parts.reference import Reference
from rlkit.agent.ppo import PPO, PPOOptions
from rlkit.common.dialogue import is_dialogue, situations
from rlkit.common.errors import BackboneError, ConfigError, DataError, RlkitWarning, SpaceError
from rlkit.common.network import seeded
from rlkit.common.options import Count, Natural, NonNegative, Scheduled
from rlkit.common.seeding import derive_seed
from rlkit.common.transitions import Transitions
from rlkit.language.preferences.episodes import Episodes, Pair, pair_up
from rlkit.language.preferences.features import Features, Turn, features_for
from rlkit.language.preferences.pair_file import parse_pairs, read_text
from rlkit.language.preferences.reward_model import (
    Preference,
    Preferences,
    RewardModel,
    bradley_terry_loss,
)


class RLHFOptions(PPOOptions):
    kl_coef: NonNegative = 0.05
    preferences: str | Path | None = None  # a JSON Lines file of pairs
    labels_per_rollout: Natural | None = None  # simulated; left out, 8, or 0 with `preferences`
    max_pairs: Count = 512
    reward_features: Literal["backbone", "words"] | None = None  # left out, a local backbone's
    reward_lr: Scheduled = 1e-3
    reward_batch_size: Count = 16  # pairs
    reward_updates: Count = 8  # after each lot of new pairs


class RLHF(PPO):
    """A turn's reward is the reward model's, minus kl_coef × log(π / π_ref).

    Its own episodes get simulated labels: the one with the higher return is preferred.
    """

    Options: type[RLHFOptions] = RLHFOptions
    options: RLHFOptions
    for_text = True
    # No replay and no scheduler, as both go by the env's own rewards.
    slots = OnPolicyAgent.slots | SPEAKING
    labelled: ClassVar[str] = "simulated_pairs"  # the metric that counts them
    pairs: Preferences
    _not_inherited = ("reward_model",)
    _features: Features
    _episodes: Episodes
    _unread: Sequence[Any] | None  # the file's pairs until they are fitted; None before it is read
    _text: str | None = None  # the file until it is fitted, which a checkpoint holds meanwhile
    _is_loaded = False  # and so its options may be a stranger's

    @property
    def labels_per_rollout(self) -> int:
        given = self.options.labels_per_rollout
        return given if given is not None else 0 if self.options.preferences else 8

    def check_options(self) -> None:
        super().check_options()
        if not is_dialogue(self._envs.obs):
            raise SpaceError(
                f"{type(self).__name__} compares dialogues, but the observation is "
                f"{self._envs.obs}. Use a text task, such as text/BabyAI-GoToLocalS5N2-v0."
            )
        for name in sorted({"replay_ratio", "replay_length", "max_lag"} & self._explicit):
            raise ConfigError(f"{name} is for a replay, which {type(self).__name__} cannot take.")
        if not isinstance(path := self.options.preferences, str | Path | None):
            raise ConfigError(f"preferences must be the path of a file, but got {path!r:.80}.")
        if not (self.labels_per_rollout or path):
            raise ConfigError(
                "With labels_per_rollout=0, there would be nothing to learn from. Raise it, or "
                "give a file as preferences."
            )

    def check_modules(self) -> None:
        super().check_modules()
        self._read_file()

    def finetune(self, env: Any = None, **changes: Any) -> Self:
        if "preferences" not in changes:
            self._refuse_saved_path()
        return super().finetune(env, **changes)

    def _read_file(self) -> None:
        if (path := self.options.preferences) and self._unread is None:
            if (text := self._text) is None:
                self._refuse_saved_path()
                text = read_text(path)
            self._unread, self._text = parse_pairs(text, path), text

    def _refuse_saved_path(self) -> None:
        if self._is_loaded and (path := self.options.preferences):
            raise ConfigError(
                f"A new reward model needs the preferences in {path!r:.200}, but a checkpoint may "
                "not choose a file to read. If you trust it, give preferences to a new agent, or "
                "to finetune()."
            )

    def setup(self) -> None:
        features_for(self.options.reward_features, self.backbone)  # or the swap is refused
        self.reference = Reference(self.actor) if self.options.kl_coef else None
        super().setup()

    def compare(self, pairs: Sequence[Pair]) -> Sequence[int | None]:
        """For each pair, 1 if the first episode is preferred and −1 if the second."""
        return [int(np.sign(a.total_reward - b.total_reward)) for a, b in pairs]

    def rewarded(self, rollout: Transitions) -> Transitions:
        try:
            features = self._gather_preferences(rollout)
        except BackboneError:  # so that a resumed run learns from these turns
            self._rollout.store(rollout)
            raise
        reward = self.reward_model.rewards(features, rollout.first)
        self.record(model_reward=float(reward.mean()))
        if self.reference is not None:
            how = self.options.batch_size, self._reference_memory
            kl = rollout.extras["log_prob"] - self.reference.log_prob(self.actor, rollout, *how)
            reward = reward - self.options.kl_coef * kl
            self.record(reference_kl=float(kl.mean()))
        return replace(rollout, reward=reward.astype(np.float32))

    def fit(self, new: Sequence[Preference], *, new_first: bool = False) -> None:
        """Tests the reward model on new pairs, and then fits it to all that are kept.

        With `new_first`, the first step is on the new pairs, so that chance leaves none out.
        """
        model, options = self.reward_model, self.options
        for right in model.accuracy(new):
            self.record(reward_accuracy=right)
        if not self.pairs:
            model.centre_on(new)
        self.pairs.extend(new)
        for step in range(options.reward_updates):
            drawn = self.rng.permutation(len(self.pairs))[: options.reward_batch_size]
            batch = new if new_first and not step else [self.pairs[n] for n in drawn]
            loss = bradley_terry_loss(model.scores(batch))
            self.reward_optimizer.minimize(loss)
            self.record(reward_loss=loss.item())
        model.normalize(self.pairs)

    def _gather_preferences(self, rows: Transitions) -> np.ndarray:
        """Labels pairs of the episodes that end in `rows`. Returns the rows' features."""
        if self._unread:
            self._fit_to_file(self._unread)
        obs, next_obs = (situations(self._envs.obs.unflatten(x)) for x in (rows.obs, rows.next_obs))
        turns = list(map(Turn, obs, self._envs.action.rows(rows.action)))
        features = self._features(turns)
        answers = [now.observation for now in next_obs]
        episodes, finished = self._episodes.after(rows, turns, answers, features)
        pairs = pair_up(finished, self._episodes.recent, self.labels_per_rollout, self.rng)
        verdicts = self.compare(pairs) if pairs else []
        self._episodes = episodes
        new = [
            Preference(*(played.features for played in pair[::verdict]))
            for pair, verdict in zip(pairs, verdicts, strict=True)
            if verdict
        ]
        if self.labels_per_rollout:
            self._totals.update({self.labelled: len(new), "undecided_pairs": verdicts.count(0)})
        if new:
            self.fit(new)
        return features

    def _fit_to_file(self, pairs: Sequence[tuple[list[Turn], list[Turn]]]) -> None:
        """One lot at a time, so that the file may hold more than `max_pairs`."""
        size, order = self.options.reward_batch_size, self.rng.permutation(len(pairs))
        for start in range(0, len(pairs), size):
            lot = [pairs[n] for n in order[start : start + size]]
            self.fit([Preference(*map(self._features, pair)) for pair in lot], new_first=True)
        self._totals.update(file_pairs=len(pairs))
        self._unread, self._text = [], None

    # The agent's own state.

    def _installed(self, afresh: bool, same_actor: bool) -> None:
        super()._installed(afresh, same_actor)
        if afresh:
            self._totals: Counter[str] = Counter()
        features = features_for(self.options.reward_features, self.backbone)
        anew = afresh or features.weights != self._features.weights
        self._features = features
        if anew and not afresh and self.pairs:
            lost = f"The reward model read another backbone, so it and its {len(self.pairs):,} "
            warnings.warn(f"{lost}pairs are left behind.", RlkitWarning, stacklevel=5)
        if anew:
            self._begin_reward_model()
        if not same_actor:
            self._episodes = Episodes({}, self._episodes.recent)
            self._reference_memory = self._carried and self._carried.copy()

    def _begin_reward_model(self) -> None:
        self._episodes, self._unread = Episodes({}), None
        with seeded(derive_seed(self.seed, "reward model")):
            self.reward_model = RewardModel(self._features.width).to(self.device)
        self.reward_optimizer = self.adam(self.reward_model, lr=self.options.reward_lr)
        self.pairs = Preferences(maxlen=self.options.max_pairs)

    def _figures(self) -> dict[str, float]:
        return super()._figures() | dict(self._totals)

    def _own_state(self) -> dict[str, Any]:
        memory = self._reference_memory
        with suppress(ConfigError, DataError):  # `train` says what is wrong
            self._read_file()
        file = None if self._text is None else np.frombuffer(self._text.encode(), np.uint8)
        return super()._own_state() | {
            "episodes": self._episodes.state_dict(),
            "totals": dict(self._totals),
            "file_is_fitted": self._unread == [],
            "file": file,
            "reference_memory": memory.state_dict() if memory else None,
        }

    def _load_own_state(self, state: Mapping[str, Any]) -> None:
        super()._load_own_state(state)
        self._episodes = Episodes.from_state_dict(state["episodes"])
        self._totals = Counter(state["totals"])
        self._unread = [] if state["file_is_fitted"] else None
        file, self._is_loaded = state.get("file"), True
        self._text = None if file is None else file.tobytes().decode()
        if self._reference_memory:
            self._reference_memory.load_state_dict(state["reference_memory"])
