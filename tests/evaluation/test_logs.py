import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor, load_results
from torch.utils.tensorboard import SummaryWriter

from rlkit.agent import DQN, PPO
from rlkit.common.errors import DataError
from rlkit.common.schedules import Linear, parse_schedule
from rlkit.evaluation import Curve, read
from rlkit.report import verdict
from rlkit.run import EarlyStopping, Several, read_metrics
from rlkit.run.checkpoint import read_header
from rlkit.run.settings import settings_of

ENV = "CartPole-v1"
QUICK = {"num_envs": 2, "log_every": 100}


def names(results):
    return {(run.method, run.task, run.seed) for run in results}


def play(file, episodes=3, env=ENV):
    with Monitor(gym.make(env), str(file)) as monitor:
        monitor.action_space.seed(0)
        for seed in range(episodes):
            monitor.reset(seed=seed)
            while not any(monitor.step(monitor.action_space.sample())[2:4]):
                pass
        return monitor.get_episode_rewards()


def scalars(folder, points, tag="rollout/ep_rew_mean", **options):
    with SummaryWriter(folder, **options) as writer:
        for step, value in points:
            writer.add_scalar(tag, value, step)
    return max(folder.iterdir())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run of Stable-Baselines3 with three envs' Monitor files and a TensorBoard log."""
    folder = tmp_path_factory.mktemp("sb3") / "ppo_7"
    envs = make_vec_env(ENV, 3, seed=0, monitor_dir=str(folder))
    options = {"n_steps": 300, "batch_size": 900, "n_epochs": 1, "seed": 0, "device": "cpu"}
    model = sb3.PPO("MlpPolicy", envs, tensorboard_log=str(folder / "tb"), **options).learn(2700)
    envs.close()
    model.logger.close()
    return folder, np.mean([episode["r"] for episode in model.ep_info_buffer])


def test_the_envs_of_one_run_are_merged_as_stable_baselines3_merges_them(trained):
    folder, latest = trained
    episodes, results = load_results(str(folder)), read(folder)
    (run,) = results
    assert len(episodes) > 100
    assert (run.method, run.task, run.seed) == ("ppo", ENV, 7)
    assert run.curve.steps == tuple(episodes.l.cumsum())
    assert run.curve.returns == pytest.approx(list(episodes.r.rolling(100, min_periods=1).mean()))
    assert run.score == pytest.approx(latest)
    assert "last 100 training episodes" in results.notes[0]
    assert read(*folder.glob("*.csv")).runs == results.runs


def test_stable_baselines3s_tensorboard_log_gives_the_same_score(trained):
    folder, latest = trained
    (run,) = read(folder / "tb", task=ENV)
    assert (run.method, run.task, run.seed) == ("PPO", ENV, 1)
    assert (run.curve.steps, run.score) == ((900, 1800, 2700), pytest.approx(latest))
    assert read(folder, tag="rollout/ep_len_mean").runs[0].curve.steps == (900, 1800, 2700)
    with pytest.raises(DataError, match="Did you mean 'rollout/ep_rew_mean'"):
        read(folder, tag="rollout/ep_rew")


@pytest.mark.parametrize(
    ("layout", "methods"),
    [
        ("{method}/seed_{seed}/monitor.csv", "ppo dqn"),
        ("{method}/{seed}/0.monitor.csv", "ppo dqn"),
        ("{method}/CartPole-v1_{seed}/0.monitor.csv", "ppo dqn"),
        ("CartPole-v1/{method}-run{seed}/logs/monitor.csv", "ppo dqn"),
        ("{method}_seed{seed}.monitor.csv", "ppo dqn"),
        ("seed={seed}/{method}_1e-3/monitor.csv", "ppo_1e-3 dqn_1e-3"),
    ],
)
def test_folders_name_methods_and_seeds(tmp_path, layout, methods):
    for method in ("ppo", "dqn"):
        for seed in (1, 2):
            play(tmp_path / layout.format(method=method, seed=seed), episodes=1)
    assert names(read(tmp_path)) == {(m, ENV, seed) for m in methods.split() for seed in (1, 2)}


def test_a_name_makes_unnumbered_folders_seeds_of_one_method(tmp_path):
    for name in "ab":
        play(tmp_path / name / "monitor.csv")
    assert read(tmp_path).methods == ["a", "b"]
    assert names(read(f"mine={tmp_path}")) == {("mine", ENV, "a"), ("mine", ENV, "b")}


def test_the_zoos_settings_give_seeds_methods_and_unfinished_runs(tmp_path):
    for number, (seed, gamma, steps) in enumerate([(11, 0.9, 9), (12, 0.9, 9), (11, 0.5, 9000)]):
        folder = tmp_path / "ppo" / f"{ENV}_{number}"
        play(folder / "0.monitor.csv")
        (folder / ENV).mkdir()
        for name, pairs in (
            ("args", {"algo": "ppo", "env": ENV, "n_timesteps": -1, "seed": seed}),
            ("config", {"gamma": gamma, "n_timesteps": float(steps)}),
        ):
            items = "".join(f"  - - {key}\n    - {value}\n" for key, value in pairs.items())
            head = "!!python/object/apply:collections.OrderedDict\n-"
            (folder / ENV / f"{name}.yml").write_text(head + items[1:])
    assert [(run.method, run.seed, run.status) for run in read(tmp_path)] == [
        ("ppo gamma=0.9", 11, "done"),
        ("ppo gamma=0.9", 12, "done"),
        ("ppo gamma=0.5", 11, "unfinished"),
    ]


def test_a_monitor_file_may_be_cut_short_but_not_damaged(tmp_path):
    file = tmp_path / "monitor.csv"
    returns, text = play(file), file.read_text()
    file.write_text(text + "12.0,1")
    assert read(file).runs[0].score == pytest.approx(np.mean(returns))
    assert "half a line" in read(file).notes[-1]
    file.write_text(text + "nan,5,99\n")
    assert read(file).runs[0].status == "failed"
    file.write_text(text + "12,5,10,99\n")
    with pytest.raises(DataError, match=r"Line 6 .*'12,5,10,99'"):
        read(file)


def test_episodes_that_a_resumed_run_appended_come_last(tmp_path):
    file = tmp_path / "monitor.csv"
    lengths = []
    for is_first in (True, False):
        with Monitor(gym.make(ENV), str(file), override_existing=is_first) as monitor:
            monitor.t_start -= 3600 * is_first
            for seed in range(3):
                monitor.reset(seed=seed)
                while not any(monitor.step(monitor.total_steps % 2 * is_first)[2:4]):
                    pass
            lengths += monitor.get_episode_lengths()
    assert lengths[:3] != lengths[3:]
    assert read(file).runs[0].curve.steps == tuple(np.cumsum(lengths))


def test_a_monitor_without_an_episode_is_an_unfinished_run(tmp_path):
    play(tmp_path / "monitor.csv", episodes=0)
    assert read(tmp_path).runs[0].status == "unfinished"


def test_monitors_that_may_not_be_one_run_are_pointed_out(tmp_path):
    for rank in (0, 1):
        play(tmp_path / f"{rank}.monitor.csv")
    assert "one after another" in read(tmp_path).notes[-1]
    play(tmp_path / "2.monitor.csv", episodes=0, env="Acrobot-v1")
    with pytest.raises(DataError, match="not one run"):
        read(tmp_path)


def test_cleanrls_logs_give_names_settings_and_a_mean_over_episodes(tmp_path):
    for seed, lr, episodes in ((1, 0.1, 150), (2, 0.1, 50), (1, 0.2, 150)):
        settings = {
            "exp_name": "ppo",
            "env_id": ENV,
            "seed": seed,
            "total_timesteps": 750,
            "lr": lr,
        }
        with SummaryWriter(tmp_path / f"{ENV}__ppo__{seed}__17{lr * 10:.0f}") as writer:
            rows = "\n".join(f"|{key}|{value}|" for key, value in settings.items())
            writer.add_text("hyperparameters", f"|param|value|\n|-|-|\n{rows}")
            for episode in range(episodes):  # two envs end theirs at the same step
                writer.add_scalar("charts/episodic_return", episode, 10 * (episode // 2 + 1))
    found = {(run.method, run.seed): (run.status, run.score) for run in read(tmp_path)}
    done = ("done", np.mean(range(50, 150)))
    expected = {("ppo lr=0.1", 1): done, ("ppo lr=0.2", 1): done}
    assert found == expected | {("ppo lr=0.1", 2): ("unfinished", None)}


def test_what_a_resumed_run_has_purged_is_not_read(tmp_path):
    scalars(tmp_path, [(10, 1), (20, 9), (30, 9)]).rename(tmp_path / "events.out.tfevents.0")
    scalars(tmp_path, [(25, 2)], purge_step=11)
    assert read(tmp_path).runs[0].curve == Curve([10, 25], [1, 2])


def test_event_files_count_in_the_order_in_which_they_were_written(tmp_path):
    for number, step in ((9, 10), (10, 20)):
        file = scalars(tmp_path / "new", [(step, step)], purge_step=step - 9)
        file.rename(tmp_path / f"events.out.tfevents.1700000000.host.1.{number}")
    assert read(tmp_path).runs[0].curve == Curve([10, 20], [10, 20])


def test_a_run_that_starts_again_within_a_file_is_not_mixed_with_the_first(tmp_path):
    scalars(tmp_path, [(10, 9), (20, 9), (30, 9), (5, 1), (15, 2)])
    results = read(tmp_path, task=ENV)
    assert (results.runs[0].curve, results.runs[0].score) == (Curve([5, 15], [1, 2]), 2)
    assert any("cover the same steps" in note for note in results.notes)


@pytest.mark.parametrize("options", [{}, {"purge_step": 0}])
def test_a_restart_that_falls_short_of_the_budget_is_unfinished(tmp_path, options):
    with SummaryWriter(tmp_path, filename_suffix=".first") as writer:
        writer.add_text("hyperparameters", "|param|value|\n|-|-|\n|total_timesteps|100|")
        writer.add_scalar("charts/episodic_return", 1, 100)
    assert read(tmp_path).runs[0].status == "done"
    scalars(tmp_path, [(10, 1)], "charts/episodic_return", **options)
    assert "step 10 of 100" in read(tmp_path).runs[0].error


def test_two_runs_in_one_folder_are_not_mixed(tmp_path):
    scalars(tmp_path, [(10, 9), (20, 9)]).rename(tmp_path / "events.out.tfevents.0")
    scalars(tmp_path, [(5, 1), (15, 2)])
    results = read(tmp_path, task=ENV)
    assert results.runs[0].curve == Curve([5, 15], [1, 2])
    assert any("cover the same steps" in note for note in results.notes)


def test_runs_that_diverged_or_logged_nothing_are_kept(tmp_path):
    scalars(tmp_path / "PPO_1", [(10, 1), (100, 2)])
    scalars(tmp_path / "PPO_1" / "hparams", [])
    scalars(tmp_path / "PPO_2", [(10, 1), (100, float("nan"))])
    scalars(tmp_path / "PPO_3", [])
    scalars(tmp_path / "PPO_4", [(10, 1)])
    results = read(tmp_path, task=ENV)
    assert [run.status for run in results] == ["done", "failed", "unfinished", "done"]
    assert "seed 4 ends at step 10," in results.notes[-1]


def test_training_returns_beside_evaluations_reach_the_verdict(tmp_path):
    play(tmp_path / "sb3" / "monitor.csv")
    scalars(tmp_path / "other", [(10, 1)])
    assert "during training" not in verdict(read(tmp_path, task=ENV))
    scalars(tmp_path / "mine", [(10, 1)], "eval_return")
    assert "of sb3 and other are returns during training" in verdict(read(tmp_path, task=ENV))


def test_an_unknown_tag_is_asked_for_in_either_style_of_scalar(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("my/score", 2.5, 10, new_style=True)
    with pytest.raises(DataError, match=r"tag=.*my/score"):
        read(tmp_path)
    assert read(tmp_path, tag="my/score").runs[0].score == 2.5


def test_an_event_file_may_be_cut_short_but_not_damaged(tmp_path):
    file = scalars(tmp_path, [(10, 1.0), (20, 2.0)])
    whole = file.read_bytes()
    file.write_bytes(whole[:-3])
    assert read(file).runs[0].score == 1
    assert any("cut short" in note for note in read(file).notes)
    for damaged in (whole[:-5] + b"\x41" + whole[-4:], b"This is no event file."):
        file.write_bytes(damaged)
        with pytest.raises(DataError, match="damaged at byte"):
            read(file)


def test_a_run_folder_and_its_tensorboard_log_agree_with_its_metrics(tmp_path):
    agent = PPO(ENV, run_dir=tmp_path, seed=3, eval_every=100, hidden=(8,), **QUICK)
    agent.set(logger="tensorboard").train(200)
    rows, (run,) = read_metrics(tmp_path), read(tmp_path)
    assert (run.method, run.task, run.seed, run.score) == ("ppo", ENV, 3, rows[-1]["eval_return"])
    assert run.curve == Curve([0, 100, 200], [row["eval_return"] for row in rows])
    assert (run.config["hidden"], run.config["steps"]) == ([8], 200)
    assert run.steps_per_second == pytest.approx(200 / rows[-1]["seconds"])
    assert read(tmp_path / "logs").runs[0].curve.returns == pytest.approx(run.curve.returns)
    assert read(tmp_path, tag="episode_length").runs[0].score == rows[-1]["episode_length"]


@pytest.mark.parametrize("eval_every", [None, 10_000])
def test_without_an_evaluation_after_learning_the_score_is_from_training(tmp_path, eval_every):
    metrics = PPO(ENV, run_dir=tmp_path, eval_every=eval_every, **QUICK).train(200)
    results = read(tmp_path)
    assert results.runs[0].score == metrics["episode_return"]
    assert "training episodes" in results.notes[0]


def test_seeds_are_grouped_by_what_differs_on_a_task(tmp_path):
    for env, lr in ((ENV, 1e-3), ("MountainCar-v0", 1e-2)):
        for storage in ("uniform", "prioritized"):
            for seed in (1, 2):
                folder = tmp_path / f"{env}{storage}{seed}"
                options = {"seed": seed, "lr": lr, "save_every": 1000 * seed, "hidden": (8,)}
                DQN(env, run_dir=folder, **options).set(storage=storage).train(2)
    results = read(tmp_path)
    assert results.methods == ["dqn storage=prioritized", "dqn storage=uniform"]
    assert (len(results), len(results.tasks)) == (8, 2)
    assert "storage.alpha" in results.runs[0].config


def test_a_run_that_was_cut_off_is_unfinished_and_keeps_its_curve(tmp_path):
    PPO(ENV, run_dir=tmp_path, **QUICK).train(1000, callbacks=[lambda agent: agent.steps < 200])
    (run,) = read(tmp_path)
    assert (run.status, run.score, run.curve.steps[-1]) == ("unfinished", None, 200)
    assert "200 of 1,000" in run.error
    shutil.rmtree(tmp_path / "checkpoint")
    assert "taken to have finished" in read(tmp_path).notes[-1]


@pytest.mark.parametrize(("threshold", "status"), [(1, "done"), (1000, "unfinished")])
def test_only_early_stopping_finishes_a_run_before_its_budget(tmp_path, threshold, status):
    agent = PPO(ENV, run_dir=tmp_path, eval_every=100, **QUICK)
    agent.set(logger=Several([EarlyStopping(threshold, min_steps=100)]))
    agent.train(1000, callbacks=[lambda agent: agent.steps < 200])
    assert read(tmp_path).runs[0].status == status


def test_a_run_folder_has_the_settings_that_its_checkpoint_has_and_that_set_takes(tmp_path):
    members = [{"name": "gaussian_noise"}]
    modules = {"augmentation": {"name": "compose", "members": members}}
    PPO(ENV, run_dir=tmp_path, lr="linear(1e-3, 0, 100)", **modules, **QUICK).train(2)
    config = read(tmp_path).runs[0].config
    saved = settings_of(read_header(tmp_path / "checkpoint"))
    assert config == saved | {"agent": "ppo", "steps": 2}
    assert parse_schedule(config["lr"]) == Linear(1e-3, 0, steps=100)
    assert config["augmentation"] == "compose"
    with pytest.raises(DataError, match=f"Give the whole folder, {tmp_path}"):
        read(tmp_path / "checkpoint")


def test_a_damaged_config_is_named(tmp_path):
    PPO(ENV, run_dir=tmp_path, **QUICK).train(2)
    document = json.loads((tmp_path / "config.json").read_text())
    del document["config"]["env"]
    for text, message in ((json.dumps(document), "lacks 'env'"), ("{", "not valid JSON")):
        (tmp_path / "config.json").write_text(text)
        with pytest.raises(DataError, match=message):
            read(tmp_path)


def test_any_part_of_a_run_points_to_the_run(tmp_path):
    run = tmp_path / "run"
    PPO(ENV, run_dir=run, **QUICK).train(2)
    shutil.copytree(run / "checkpoint", run / "best")
    (run / "logs" / "videos").mkdir(parents=True)
    (tmp_path / "link").symlink_to(run / "best")
    for part in ("run/best", "run/best/manifest.json", "run/logs/videos", "link"):
        with pytest.raises(DataError, match=f"Give the whole folder, {run}[.]$"):
            read(tmp_path / part)
