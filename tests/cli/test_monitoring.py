import json
from pathlib import Path

import rlkit

TRAIN = "train ppo CartPole-v1 --no-recipe --steps 64 --out run --set eval_every=16 "
# Every episode pays at least 1, so this stops at the first evaluation that counts.
RULE = "--set logger.early_stopping.threshold=1 --set logger.early_stopping.min_steps=20"


def test_train_says_why_it_stopped_and_resume_goes_on_only_with_another_rule(cli):
    out = cli(TRAIN + RULE).out
    assert "to step 32." in out
    assert "Stopped early: eval_return is" in out
    again = cli("resume run")
    assert (again.status, "stopped early at step 32" in again.out) == (0, True)
    more = cli("resume run --steps 8")
    assert (more.status, "logger.early_stopping=false" in more.err) == (2, True)
    assert rlkit.load("run").steps == 32
    out = cli("resume run --set logger.early_stopping.threshold=501").out
    assert ("to step 64." in out, "early" in out) == (True, False)


def test_a_file_names_several_loggers_and_the_best_opens_like_any_checkpoint(cli):
    Path("run.toml").write_text(
        "[logger]\nbest = true\nearly_stopping = { threshold = 1, min_steps = 20 }\n"
    )
    out = cli(TRAIN + "--config run.toml").out
    top = max(rlkit.run.read_metrics("run"), key=lambda row: row["eval_return"])
    value, steps = top["eval_return"], top["steps"]
    assert f"Best eval_return: {value:g} at step {steps}, kept in run/best" in out
    report = json.loads(cli("eval run/best --json").out)
    assert (report["mean_return"], report["steps"]) == (value, steps)
    assert cli("export run/best best.onnx").status == 0
    assert "would overwrite" in cli("resume run/best --steps 8 --set logger=none").err
    assert "to step 64." in cli("resume run --set logger.early_stopping=false").out
    assert type(rlkit.load("run").logger).__name__ == "BestCheckpoint"


def test_a_logger_without_evaluations_is_refused_before_anything_is_written(cli):
    outcome = cli("train ppo CartPole-v1 --no-recipe --out run --set logger=best")
    assert (outcome.status, "eval_every" in outcome.err, Path("run").exists()) == (2, True, False)


def test_loggers_can_be_listed_or_given_an_empty_table(cli):
    Path("run.toml").write_text("[logger.best]\n")
    assert cli(TRAIN + "--config run.toml").status == 0
    assert type(rlkit.load("run").logger).__name__ == "BestCheckpoint"
    assert cli(TRAIN.replace("run", "two") + "--set logger=best,tensorboard").status == 0
    assert len(rlkit.load("two").logger.members) == 2
