import codecs
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.config.config_file import MAX_BYTES, read_config
from rlkit.config.settings import leaves, merge

SAMPLE = '''\
# A comment with a [bracket, a "quote and a γ
steps = 1_000_000
hidden = [
    64,  # ]
    64,
]
tag = """
[not a table]"""

[[wrappers]]
name = 'a # b'

[storage]
"name" = "uniform"
capacity = 1e6
'''
WANTED = [
    (("steps",), 10**6, 2),
    (("hidden",), [64, 64], 3),
    (("tag",), "[not a table]", 7),
    (("wrappers",), [{"name": "a # b"}], 10),
    (("storage", "name"), "uniform", 14),
    (("storage", "capacity"), 10**6, 15),
]


@pytest.fixture
def read(tmp_path):
    def read(content):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "run.toml").write_bytes(data)
        return read_config(tmp_path / "run.toml")

    return read


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-le"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
def test_every_editors_file_gives_the_same_settings_and_lines(read, newline, mark, encoding):
    settings = read(mark + SAMPLE.replace("\n", newline).encode(encoding))
    assert [(s.key, s.value, int(s.origin.split()[-1])) for s in settings] == WANTED


@pytest.mark.parametrize(
    ("second_line", "why"),
    [
        ("storage = uniform", "quotes"),
        ("normalize_obs = True", "lower case"),
        ("lr: 1", "key = value"),
        ("max_grad_norm = None  # off", 'write "none"'),
        ("gamma = .99", "number as 0.99"),
        ("steps = 1,000,000", "1_000_000"),
        ("storage = “uniform”", "straight"),
        ("seed = 2", "Give each key once"),
        ("SEED = 2", "also set by .*line 1"),
        ("hidden = [64,", "brackets"),
        ('tag = """open', "Unterminated"),
        ("tag = 2024-01-02", "date"),
        pytest.param("steps = " + "9" * 5000, "limit", id="long number"),
        pytest.param("steps = 0x" + "f" * 5000, "100 digits", id="long hexadecimal number"),
        pytest.param("x = " + "[" * 10_000, "nests over 8", id="deep list"),
        pytest.param("x" + ".x" * 10_000 + " = 1", "nests over 8", id="deep key"),
        pytest.param("x.x.x.x.x = {x.x.x.x = 1}", "nests over 8", id="deep mix"),
    ],
)
def test_an_error_names_the_line(read, second_line, why):
    with pytest.raises(ConfigError, match=rf"run\.toml, line 2: .*{why}"):
        merge(read(f"seed = 1\n{second_line}\n"), [])


@pytest.mark.parametrize("options", ["storage.alpha = 0.5", "[storage]\nalpha = 0.5"])
def test_a_module_named_beside_its_options_is_told_where_the_name_goes(read, options):
    with pytest.raises(ConfigError, match=r"line 2: .*storage\.name = "):
        read(f'storage = "prioritized"\n{options}')
    assert len(read('storage.name = "prioritized"\nstorage.alpha = 0.5')) == 2


def test_another_encoding_is_refused_at_its_line(read):
    with pytest.raises(ConfigError, match=r"line 2: .*Save the file as UTF-8"):
        read('seed = 1\ntag = "café"\n'.encode("cp1252"))


def test_a_no_break_space_is_a_space_except_inside_text(read):
    assert read('tag\xa0=\xa0"a\xa0b"')[0].value == "a\xa0b"


def test_an_empty_file_draws_a_warning(read):
    with pytest.warns(RlkitWarning, match="holds no settings"):
        assert read("") == []


def test_the_size_limit_is_exact(read):
    assert len(read("seed = 1".ljust(MAX_BYTES))) == 1
    with pytest.raises(ConfigError, match="larger than 64 KiB"):
        read("#" * (MAX_BYTES + 1))


def test_a_path_that_is_not_a_file_is_refused(tmp_path):
    for path in (tmp_path, tmp_path / "absent.toml"):
        with pytest.raises(ConfigError, match="cannot be read"):
            read_config(path)


PIECES = ["a", "b = ", "c.d = ", "1", "\n", "[", "]", "[t]\n", "[[u]]\n", "{", "}", ",", "#", "\\"]


@pytest.mark.filterwarnings("ignore:.*holds no settings")
@given(st.lists(st.sampled_from([*PIECES, '"', "'", '"""', "'''", "e = 1\n"]), max_size=8))
def test_any_text_reads_as_toml_does_or_is_refused_by_line(read, pieces):
    text = "".join(pieces)
    try:
        wanted = list(leaves(tomllib.loads(text)))
    except tomllib.TOMLDecodeError:
        with pytest.raises(ConfigError, match=r"line \d"):
            read(text)
    else:
        assert [(setting.key, setting.value) for setting in read(text)] == wanted


@pytest.mark.parametrize(
    ("table", "line"),
    [
        ("[storage]\ncapacity = 100", "batch_size = 8"),
        ('[storage]\nname = "prioritized"', "steps = 8"),
        ("[logger]\nbest = true", "eval_every = 8"),
    ],
)
def test_an_agents_option_below_a_table_is_told_to_go_above_it(cli, tmp_path, table, line):
    (tmp_path / "run.toml").write_text(f"{table}\n{line}\n")
    status, _, err = cli("train dqn CartPole-v1 --config run.toml")
    assert status == 2
    assert "run.toml, line 3" in err
    assert "put the agent's options above it" in err


def test_a_modules_unknown_option_in_a_flag_gets_no_advice_on_tables(cli):
    status, _, err = cli("train dqn CartPole-v1 --set storage.batch_size=8")
    assert status == 2
    assert "has no option 'batch_size'" in err
    assert "above it" not in err
