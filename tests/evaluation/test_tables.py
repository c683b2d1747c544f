import pytest

from rlkit.common.errors import ConfigError, DataError
from rlkit.evaluation import Curve, Results, Run, read, read_reference, write_results

HEAD = "method,task,seed,score\n"
LONG = HEAD + "PPO,Pong-v5,1,1234.5\nPPO,Pong-v5,2,-2\nDQN,Pong-v5,1,0.25\nDQN,Pong-v5,2,4\n"
EUROPEAN = LONG.replace(",", ";").replace(".", ",")
EXPECTED = {
    ("PPO", "Pong-v5", 1): 1234.5,
    ("PPO", "Pong-v5", 2): -2,
    ("DQN", "Pong-v5", 1): 0.25,
    ("DQN", "Pong-v5", 2): 4,
}
FORMS = {
    "plain": LONG,
    "tabs": LONG.replace(",", "\t"),
    "semicolons": LONG.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands": EUROPEAN.replace("1234", "1.234"),
    "thin spaces": EUROPEAN.replace("1234", "1\u202f234").replace("-2", "−2"),
    "quoted thousands": LONG.replace("1234.5", '"1,234.5"'),
    "exponents and percent": LONG.replace("1234.5", "1.2345E+03").replace("0.25", "25%"),
    "mark and CRLF": "\ufeff" + LONG.replace("\n", "\r\n"),
    "title": "Final scores, by seed\n\n" + LONG,
    "padded title": "sep=;\nResults;;;\n;;;\n" + EUROPEAN,
    "empty rows": LONG.replace("\n", "\n\n,,,\n"),
    "empty columns": "".join(f",{line},\n" for line in LONG.splitlines()),
    "spaces": LONG.replace(",", " , "),
    "footer": LONG + "\nExported on Monday\n",
    "joined files": LONG.replace("DQN", "\ufeff" + HEAD + "DQN", 1),
    "synonyms": LONG.replace(HEAD, "ALGORITHM,Env ID,Run,Final Return (mean)\n"),
    "letter case": LONG.replace("PPO,Pong-v5,2", "ppo,PONG-V5,2"),
    "float seeds": LONG.replace(",1,", ",1.0,"),
    "pandas index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(LONG.splitlines())),
    "methods across": "task,seed,PPO,DQN\nPong-v5,1,1234.5,0.25\nPong-v5,2,-2,4\n",
    "tasks across": "agent,Pong-v5\nPPO,1234.5\nPPO,-2\nDQN,0.25\nDQN,4\n",
    "seeds across": "algo,env,Seed 1,Seed 2,mean\nPPO,Pong-v5,1234.5,-2,9\nDQN,Pong-v5,.25,4,9\n",
    "unheaded tasks": ",PPO,DQN\nPong-v5,1234.5,0.25\nPong-v5,-2,4\nMean,616.25,2.125\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="scores.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


def scores(results):
    return {(run.method, run.task, run.seed): run.score for run in results}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_to_save_a_table_gives_the_same_runs(saved, form):
    assert scores(read(saved(FORMS[form]))) == EXPECTED


@pytest.mark.parametrize("lack", ["", "NaN", "n/a", "#DIV/0!", "-inf", "-", "Diverged"])
def test_a_missing_score_is_a_failed_run(saved, lack):
    found = read(saved(LONG + f"DQN,Pong-v5,3,{lack}\n"))
    (failed,) = found.select(status="failed")
    assert (len(found), failed.seed) == (5, 3)
    assert "Line 6" in failed.error


def test_a_status_column_outranks_a_score(saved):
    found = read(saved("method,seed,score,status\na,1,5,ok\na,2,1,crashed\na,3,,running\n"))
    assert [(r.status, r.score) for r in found] == [
        ("done", 5),
        ("failed", None),
        ("unfinished", None),
    ]


def test_a_step_column_gives_curves_and_the_last_step_scores(saved):
    text = "algo,seed,timesteps,reward\na,1,20,3\na,1,0,1\na,1,10,\na,2,0,1\na,2,20,nan\n"
    done, failed = read(saved(text), task="Pong")
    assert (done.task, done.score, done.curve) == ("Pong", 3, Curve([0, 20], [1, 3]))
    assert (failed.status, failed.curve) == ("failed", Curve([0], [1]))


def test_tensorboards_exports_are_named_by_their_files(saved, tmp_path):
    saved("Wall time,Step,Value\n17.5,10,1.5\n18.5,20,2.5\n", "ppo.csv")
    saved("Wall time,Step,Value\n17.5,10,0.5\n", "dqn.csv")
    found = read(tmp_path, task="t")
    assert scores(found) == {("dqn", "t", 1): 0.5, ("ppo", "t", 1): 2.5}


@pytest.mark.parametrize(("decimal", "score"), [(",", 1.234), (".", 1234)])
def test_an_ambiguous_number_needs_the_option_or_another_number(saved, decimal, score):
    text = "method;seed;score\na;1;7\na;2;1,234\n"
    with pytest.raises(DataError, match=r"Line 3 .* '1,234', which may be 1.234 or 1234.*decimal="):
        read(saved(text))
    assert read(saved(text), decimal=decimal).runs[1].score == score
    assert read(saved(text + f"a;3;0{decimal}125\n")).runs[1].score == score


def test_two_candidate_columns_need_the_option(saved):
    file = saved("method,seed,train_return,eval_return,return_std\na,1,5,7,1\n")
    with pytest.raises(DataError, match=r"Line 1 .*'train_return' or 'eval_return'\. .*column="):
        read(file)
    found = read(file, column="Eval_Return")
    assert found.runs[0].score == 7
    assert "the column 'eval_return'" in found.notes[0]
    assert "not read: 'train_return', 'return_std'" in found.notes[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LONG + "ppo,Pong-v5,1,9\n", "Line 6 .* repeats line 2: .*seed '1'"),
        ("method,seed,lr,score\na,1,1,5\na,1,2,6\n", "Line 3 .* differ in 'lr'"),
        ("method,episode,score\na,1,5\na,2,6\n", "Line 3 .* If 'episode' does"),
        (LONG + "DQN,Pong-v5,3,4,5\n", "Line 6 .* '5' under no heading"),
        (LONG + "DQN;Pong-v5;3;4\n", "Line 6 .* not split by ','"),
        (LONG + '"DQN,Pong-v5,3,4\nDQN,Pong-v5,4,4\n', "Line 6 .* close every quote"),
        (LONG + "DQN,Pong-v5,3,1O\n", "Line 6 .* '1O' in place of a number"),
        (LONG + "DQN,Pong-v5,3,4 ± 1\n", "Line 6 .* each run's own score"),
        (LONG + ",Pong-v5,3,4\n", "Line 6 .* names no method"),
        (EUROPEAN + "DQN;Pong-v5;3;0.5\n", "Line 6 .* '0.5', but line 2 has '1234,5'"),
        ("method;score\na;1.234\n", "Line 2 .* may be 1.234 or 1234"),
        ("method,step,score\na,,1\n", "Line 2 .* names no step"),
        ("method,score,status\na,1,odd\n", "Line 2 .* status 'odd'"),
        ("method,task,seed,loss\na,b,1,2\n", "Line 1 .* column='loss'"),
        ("method,score,Score\na,1,2\n", "Line 1 .* 'Score' twice"),
        ("method,task,1000,2000\na,b,1,2\n", "Line 1 .* a seed or a step count"),
        (",A,B\nx,1,2\n", "whether 'x' is a method or a task"),
        ("a,b,1,2\na,b,2,3\n", "no row of headings"),
        (HEAD, "no rows below"),
        ("\n", "is empty"),
        (LONG.encode("utf-16"), "CSV UTF-8"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "bytes",
)
def test_what_would_be_a_guess_is_refused_with_its_line(saved, text, message):
    with pytest.raises(DataError, match=message):
        read(saved(text))


def test_a_raw_score_goes_before_its_normalised_twin(saved):
    assert read(saved("method,normalized_score,score\na,0.5,7\n")).runs[0].score == 7


def test_an_accent_is_the_same_however_it_is_encoded(saved):
    found = read(saved("method,step,score\ncaf\u00e9,1,1\ncafe\u0301,2,3\n"))
    assert [run.curve for run in found] == [Curve([1, 2], [1, 3])]


def test_names_that_look_alike_are_pointed_out(saved):
    assert "'PPO' and 'PPO.' look alike" in read(saved(LONG + "PPO.,Pong-v5,3,1\n")).notes[-1]


def test_a_name_replaces_one_method_and_goes_before_several(saved):
    one, several = saved("seed,score\n1,5\n", "lr=0.1.csv"), saved(LONG)
    assert read(one).methods == ["lr=0.1"]
    found = read(f"tau=2={one}", f"old={several}", task="Pong-v5")
    assert found.methods == ["tau=2", "old/PPO", "old/DQN"]


def test_a_benchmark_is_read_whole_and_beside_a_table(saved, tmp_path):
    runs = [Run("mine", "Pong-v5", 1, 3.0), Run("mine", "Pong-v5", 2, None, "failed", error="why")]
    (tmp_path / "bench").mkdir()
    write_results(Results(runs, "Title", ["A note."]), tmp_path / "bench" / "results.jsonl")
    found = read(tmp_path / "bench", saved(LONG))
    assert (list(found.runs[:2]), found.title, found.notes[0]) == (runs, "Title", "A note.")
    assert found.methods == ["mine", "PPO", "DQN"]


def test_sources_that_do_not_fit_together_are_refused(saved, tmp_path):
    with pytest.raises(DataError, match=r"Both .*a\.csv and .*b\.csv hold PPO .*NAME=PATH"):
        read(saved(LONG, "a.csv"), saved(LONG, "b.csv"))
    with pytest.raises(DataError, match=r"b\.csv names no task.*task='Pong-v5'"):
        read(tmp_path / "a.csv", saved("score\n1\n", "b.csv"))


@pytest.mark.parametrize(
    ("option", "message"),
    [({"tag": "x"}, "TensorBoard"), ({"task": "x"}, "name theirs"), ({"decimal": ";"}, "must be")],
)
def test_an_option_that_would_do_nothing_is_refused(saved, option, message):
    with pytest.raises(ConfigError, match=message):
        read(saved(LONG), **option)


def test_a_path_without_results_is_named(saved, tmp_path):
    with pytest.raises(DataError, match="holds no results"):
        read(tmp_path)
    with pytest.raises(DataError, match="no file or folder"):
        read(f"name={tmp_path / 'missing'}")
    with pytest.raises(DataError, match=r"\.xlsx file"):
        read(saved(b"PK", "book.xlsx"))
    with pytest.raises(ConfigError, match="not a path"):
        read([tmp_path])


def test_a_reference_is_read_as_any_table_is(saved):
    file = saved(
        "\ufeffAtari\n\nGame;Human score;Random score\nPong;14,6;-20,7\nAlien;7.127,7;228\n"
    )
    assert read_reference(file) == {"Pong": (-20.7, 14.6), "Alien": (228, 7127.7)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task,low\na,1\n", "no heading 'high'"),
        ("task,random,human,max\na,1,2,3\n", "'human' and 'max'"),
        ("task,low,high\na,1,\n", "Line 2 .* lacks"),
        ("task,low,high\na,1,1\n", "Line 2 .* both low and high"),
        ("task,low,high\na,1,2\nA,1,3\n", "Line 3 .* as line 2 does"),
    ],
)
def test_a_reference_with_a_hole_or_a_choice_is_refused(saved, text, message):
    with pytest.raises(DataError, match=message):
        read_reference(saved(text))
