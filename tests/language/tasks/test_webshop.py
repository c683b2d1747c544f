import json
import math
import os
import random
import subprocess
import sys
from dataclasses import replace

import pytest

from rlkit.common.errors import ConfigError, DataError
from rlkit.common.prose import to_bytes
from rlkit.language.tasks.catalog import create
from rlkit.language.tasks.data import data_folder
from tests.language.support import needs_data

for package in ("bm25s", "rapidfuzz", "Stemmer"):
    pytest.importorskip(package)

from rlkit.language.tasks.webshop import pages  # noqa: E402
from rlkit.language.tasks.webshop.env import WebShop  # noqa: E402
from rlkit.language.tasks.webshop.goals import Goal, price_of, read_goals  # noqa: E402
from rlkit.language.tasks.webshop.products import read_products  # noqa: E402
from rlkit.language.tasks.webshop.reward import reward, type_match  # noqa: E402


def listing(asin, name, pricing="$5.00", **options):
    groups = {name: [{"value": value} for value in values] for name, values in options.items()}
    return {
        "asin": asin,
        "name": name,
        "full_description": "Keeps tea warm.",
        "small_description": ["Dishwasher safe", "Made of clay"],
        "pricing": pricing,
        "customization_options": groups or "",
        "query": "Mugs ",
        "product_category": "Home › Kitchen › Mugs",
    }


MUG = listing("B0MUG", "Tall Stoneware Mug", "$12.50$18.00", Size=["S", "L/XL"], Color=["Red", "S"])
OTHERS = [listing(f"B0CUP{n}", f"Cup Number {n}") for n in range(60)]
LABELS = {
    "B0MUG": {
        "attributes": ["lead free", "hand made"],
        "instruction": "Find me lead free mugs",
        "instruction_attributes": ["lead free", "dishwasher safe"],
    }
}


def write(root, products=(MUG, *OTHERS), labels=LABELS, name="items_shuffle_1000.json"):
    folder = root / "webshop"
    folder.mkdir(parents=True)
    (folder / name).write_text(json.dumps(products))
    (folder / "items_ins_v2_1000.json").write_text(json.dumps(labels))
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("data"))


@pytest.fixture
def shop(folder):
    env = create("text/webshop", data_dir=str(folder.parent), split="test", max_steps=50)
    goals = read_goals(folder, 0)["test"]
    [task] = [n for n, g in enumerate(goals) if g.options == {"color": "red", "size": "l | xl"}]
    env.reset(options={"task": task})
    return env


def play(env, *actions):
    return [env.step(action) for action in actions][-1]


def solve(env):
    while not any((step := env.step(env.solution()))[2:4]):
        assert not step[4]["invalid_action"]
    return step[1]


def test_a_goal_names_its_options_and_its_price_limit(shop):
    obs, _ = shop.reset(seed=0)
    color, size = shop.goal.options.values()
    assert shop.goal.price_limit in (30, 40, 50)
    assert obs["task"].endswith(
        f"Find me lead free mugs with color: {color}, and size: {size}, and price lower than "
        f"{shop.goal.price_limit}.00 dollars"
    )
    assert obs["choices"] == ""


@pytest.mark.parametrize("action", ["search[mugs]", "Search [MUG]", "mug", "Action: search[mug]."])
def test_a_search_is_stemmed_and_may_be_bare(shop, action):
    obs = play(shop, action)[0]
    assert obs["observation"].endswith("[b0mug] Tall Stoneware Mug $12.50 to $18.00")
    assert obs["choices"] == "click[b0mug]\nclick[back to search]"


def test_fifty_results_come_ten_to_a_page(shop):
    seen = [play(shop, action)[0]["choices"] for action in ["cup", *["click[next >]"] * 4]]
    listed = [choice for page in seen for choice in page.split("\n") if "b0cup" in choice]
    assert listed == [f"click[b0cup{n}]" for n in range(50)]
    assert ["next >" in page for page in seen] == [True] * 4 + [False]
    assert ["< prev" in page for page in seen] == [False] + [True] * 4
    assert play(shop, "click[b0cup45]", "click[< prev]", "< Prev")[0]["choices"] == seen[3]


@pytest.mark.parametrize("query", ["zebra", "the"])
def test_a_search_without_results_leads_back(shop, query):
    assert play(shop, query)[0]["choices"] == "click[back to search]"


@pytest.mark.parametrize(
    "actions", [["search[]"], [""], ["click[buy now]"], ["mug", "click[buy now]"], ["mug", "cup"]]
)
def test_an_action_that_the_page_lacks_gets_feedback_and_changes_nothing(shop, actions):
    assert play(shop, *actions)[4]["invalid_action"]
    assert solve(shop) == 1


def test_details_are_shown_and_keep_the_chosen_options(shop):
    play(shop, "mug", "click[B0MUG]", "click[red]")
    assert play(shop, "description")[0]["observation"] == "Description:\nKeeps tea warm."
    features = play(shop, "click[< prev]", "click[features]")[0]
    assert features["observation"] == "Features:\nDishwasher safe\nMade of clay"
    assert play(shop, "click[< prev]")[0]["observation"].endswith("Chosen: color: red")


@pytest.mark.parametrize(
    ("clicks", "options_met"),
    [
        ([], 0),
        (["red"], 1),
        (["red", "l | xl"], 2),
        (["red", "l | xl", "size: s"], 1),
        (["red", "l | xl", "< prev", "b0mug"], 0),
    ],
)
def test_buying_pays_the_share_of_demands_that_are_met(shop, clicks, options_met):
    actions = [f"click[{label}]" for label in ["b0mug", *clicks, "Buy Now"]]
    _, paid, done, _, info = play(shop, "mug", *actions)
    assert (paid, done) == ((2 + options_met + 1) / (2 + 2 + 1), True)
    assert info["is_success"] == (options_met == 2)


def test_the_solution_wins_from_wherever_the_agent_has_got_to(shop):
    draw = random.Random(0)
    for seed in range(40):
        shop.reset(seed=seed)
        obs = shop.step(draw.choice(["tea", "mug"]))[0]
        for _ in range(draw.randrange(6)):
            choices = obs["choices"].replace("click[buy now]", "search[cup]") or "mug"
            obs = shop.step(draw.choice(choices.split("\n")))[0]
        assert solve(shop) == 1


def test_matches_are_fuzzy_and_the_price_limit_is_inclusive(folder):
    mug = read_products(folder)[0]
    goal = Goal(mug, {"color": "sky blue"}, 20)
    assert reward(goal, replace(mug, attributes=("Free, Lead",)), ["sky blues"], 20) == 1
    assert reward(goal, mug, ["navy blue"], 20) == 3 / 4
    assert reward(goal, mug, ["sky blue"], 20.01) == 3 / 4
    assert reward(goal, replace(mug, attributes=(), features=()), [], 20) == 1 / 4
    assert reward(goal, replace(mug, title="Sofa"), ["sky blue"], 20) == 0


@pytest.mark.parametrize(
    ("shared", "query", "categories", "expected"),
    [
        (0, "mugs", "Home Kitchen", 0),
        (1, "mugs", "Home Kitchen", 0.1),
        (2, "sofas", "Home", 0.5),
        (4, "sofas", "Home", 0.5),
        (5, "sofas", "Home", 1),
        (2, "mugs", "Home", 1),
        (2, "sofas", "Home Kitchen", 1),
    ],
)
def test_the_type_factor_follows_the_share_of_nouns(folder, shared, query, categories, expected):
    words = [f"Thing{n}" for n in range(20)]
    wanted = replace(read_products(folder)[0], title=" for the 2 ".join(words))
    title = " ".join(["for the 2", *words[:shared]])
    bought = replace(wanted, title=title, query=query, categories=frozenset(categories.split()))
    assert type_match(wanted, bought) == expected


def test_prices_follow_the_seed_and_stay_within_the_range(folder):
    mug = read_products(folder)[0]
    prices = {price_of(mug, seed) for seed in [*range(20), *range(20)]}
    assert len(prices) == 20
    assert 12.5 <= min(prices) < max(prices) <= 18
    assert {read_goals(folder, seed)["test"][0].price_limit for seed in range(40)} == {30, 40, 50}


def test_a_dear_product_has_no_price_limit(tmp_path):
    goal = read_goals(write(tmp_path, [{**MUG, "pricing": "$1,200.00"}]), 0)["test"][0]
    assert (goal.product.prices, goal.price_limit) == ((1200,), math.inf)
    assert "price" not in goal.instruction


def test_raw_and_loaded_records_give_the_same_product(tmp_path, folder):
    loaded = {**MUG, "pricing": [12.5, 18.0], "query": "mugs", "Title": MUG["name"]}
    junk = [{"asin": "nan"}, {"asin": "B0MUG"}, {"asin": "x" * 11}]
    [product] = read_products(write(tmp_path, [loaded, *junk], name="products_1000.json"))
    assert vars(product) == vars(read_products(folder)[0])


def test_a_split_beyond_the_goals_is_refused(shop):
    with pytest.raises(ConfigError, match="after goal 1,500, but the data has 4"):
        shop.reset(options={"split": "train"})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"name": "other.json"}, "has none of items_shuffle_1000.json"),
        ({"products": {}}, r"items_shuffle_1000\.json: the file must hold a list"),
        ({"products": [MUG, {"asin": "B0"}]}, r"items_shuffle_1000\.json, product 2: .* missing"),
        ({"products": [{**MUG, "pricing": "cheap"}]}, "product 1: 'pricing'"),
        ({"products": [{**MUG, "pricing": "$12,50"}]}, "product 1: 'pricing'"),
        ({"products": [{**MUG, "customization_options": {"a": [1]}}]}, "product 1: a record"),
        ({"labels": {"B0MUG": {"instruction": "x"}}}, r"ins_v2_1000\.json, product B0MUG"),
        ({"labels": {}}, "no instruction"),
    ],
)
def test_malformed_data_is_named(tmp_path, files, message):
    write(tmp_path, **files)
    with pytest.raises(DataError, match=message):
        WebShop(data_dir=str(tmp_path))


def test_an_episode_is_the_same_in_another_process(shop, folder):
    script = (
        "from rlkit.language.tasks.webshop.env import WebShop\n"
        f"env = WebShop(data_dir={str(folder.parent)!r}, split='test')\n"
        "print(ascii([env.reset(seed=3), env.step('warm cup 7')]))"
    )
    variables = {**os.environ, "PYTHONHASHSEED": "7"}
    there = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert there.strip() == ascii([shop.reset(seed=3), shop.step("warm cup 7")])


@needs_data("webshop")
def test_real_goals_are_split_as_officially_and_won_by_their_solutions():
    env = WebShop()
    assert [env.count(split) for split in env.splits] == [6_910 - 1_500, 1_000, 500]
    for task in range(500):
        env.reset(options={"split": "test", "task": task})
        assert solve(env) == 1


@needs_data("webshop")
def test_no_real_page_or_goal_is_clipped():
    env, folder = WebShop(), data_folder("webshop").resolve()
    products = read_products(folder)
    longest = sorted(products, key=lambda product: -len(to_bytes(product.title)))
    results = pages.Results("\N{TEACUP WITHOUT HANDLE}" * 400, tuple(longest))
    items = [pages.Item(results, product) for product in products]
    details = [item.links()[name] for item in items for name in ("description", "features")]
    feedback = 400
    for page in [results, *items, *details]:
        assert len(to_bytes(page.text())) + feedback < env.sizes.observation
        assert len(to_bytes("click[]\n".join(page.links()))) < env.sizes.choices - 10
    for split, goals in read_goals(folder, 0).items():
        task = max(range(len(goals)), key=lambda n: len(to_bytes(goals[n].instruction)))
        obs, _ = env.reset(options={"split": split, "task": task})
        assert obs["task"].endswith(goals[task].instruction)
