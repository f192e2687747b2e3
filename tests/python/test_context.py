"""Users' attributes and context columns, on planted data in which the country decides what a user likes."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from workspace import Workspace, read_sections

import tpgr

pytestmark = pytest.mark.filterwarnings("ignore::tpgr.Note")

COUNTRIES = ("DE", "FR", "NA")
USER_COUNT = 360
QUICK = {"rounds": 10, "episodes": 16, "steps": 4, "dimensions": 16}


def list_countries(recommendations):
    return {entry.item[:2] for entry in recommendations}


@pytest.fixture(scope="module")
def users():
    random = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "email": [f"person{user}@example.org" for user in range(USER_COUNT)],
            "user_id": [f"u{user}" for user in range(USER_COUNT)],
            "country": [COUNTRIES[user % 3] for user in range(USER_COUNT)],
            "browser": random.choice(["gecko", "blink"], USER_COUNT),
        }
    )


@pytest.fixture(scope="module")
def log(users):
    """Each user likes 8 of the 20 items of their country, such as `DE-7`."""
    random = np.random.default_rng(2)
    rows = [
        (user.user_id, f"{user.country}-{item}")
        for user in users.itertuples()
        for item in random.choice(20, 8, replace=False)
    ]
    return pd.DataFrame(rows, columns=["user", "item"])


@pytest.fixture(scope="module")
def country_model(log, users):
    return tpgr.train(log, user_features=users, **QUICK)


def test_first_list_is_of_the_country(country_model):
    session = country_model.session()
    for country in COUNTRIES:
        assert list_countries(session.recommend(15, context={"country": country})) == {country}
    difference = country_model.report["evaluation"]["first@10"]["difference"]
    assert difference["mean"] > 0.15


def test_context_still_matters_after_feedback(country_model):
    session = country_model.session([("FR-1", None), ("FR-2", None), "DE-3"])
    assert list_countries(session.recommend(10, context={"country": "DE"})) == {"DE"}
    session = country_model.session(["DE-3", "FR-3"])
    for country in ("DE", "FR"):
        assert list_countries(session.recommend(5, context={"country": country})) == {country}


def test_useless_keys_and_unseen_values_change_nothing(country_model):
    info = country_model.info()
    assert (info["used_context_keys"], info["ignored_context_keys"]) == (["country"], ["email", "browser"])
    assert "context   used: country; ignored: email, browser" in str(info)
    session = country_model.session()
    expected = session.recommend(10)
    assert session.recommend(10, context={"country": "FR"}) != expected
    for context in (None, {"country": "JP"}, {"country": None}, {"browser": "gecko", "email": "a@b.c"}):
        assert session.recommend(10, context=context) == expected
    with pytest.raises(tpgr.InputError, match=r'"county".*email, country, browser'):
        session.recommend(10, context={"county": "DE"})


def test_filters_and_probabilities_hold(country_model):
    eligible = ["DE-1", "DE-2", "DE-3", "FR-1", "NA-1"]
    only = country_model.filter(only=eligible)
    session = country_model.session(seed=1)
    assert (
        sorted(entry.item for entry in session.recommend(9, filter=only, context={"country": "DE"}))
        == eligible
    )
    draws = [session.recommend(1, filter=only, explore=1, context={"country": "DE"})[0] for _ in range(1000)]
    probabilities = {entry.item: entry.probability for entry in draws}
    assert sum(probabilities.values()) == pytest.approx(1, abs=1e-4)
    frequencies = pd.Series([entry.item for entry in draws]).value_counts(normalize=True)
    assert frequencies.to_dict() == pytest.approx(probabilities, abs=0.05)


def test_attributes_are_only_in_the_users_file(country_model, tmp_path):
    country_model.save(tmp_path / "model")
    assert b"example.org" not in (tmp_path / "model").read_bytes()
    updated = tpgr.load(tmp_path / "model").update(data={"user": ["new"], "item": ["DE-1"]})
    updated.save(tmp_path / "model")
    attributes = read_sections((tmp_path / "model.users").read_bytes())["users.attributes.bytes"]
    assert b"person4@example.org\0FR\0" in attributes


@pytest.mark.parametrize(
    "change",
    [{"remove": ["DE-0", "FR-3"], "add": {"id": ["new"]}}, {"data": {"user": ["u0"], "item": ["new"]}}],
    ids=["edit", "data"],
)
def test_update_keeps_the_context_model(country_model, change):
    listed = country_model.update(**change).session().recommend(15, context={"country": "FR"})
    assert list_countries(listed) == {"FR"}
    assert not {entry.item for entry in listed} & set(change.get("remove", ()))


@pytest.mark.parametrize("has_times", [False, True])
def test_context_columns_follow_their_rows(has_times):
    """Each user visits two sites, whose small codes would otherwise be taken for ratings."""
    random = np.random.default_rng(3)
    rows = [
        (user, f"{COUNTRIES[site]}-{item}", site + 1, 1_700_000_000 + random.integers(10**6))
        for user in range(USER_COUNT)
        for site in random.choice(3, 2, replace=False)
        for item in random.choice(20, 4)
    ]
    log = pd.DataFrame(rows, columns=["user", "item", "site", "time"]).sample(frac=1, random_state=1)
    table = log if has_times else log.drop(columns="time")
    model = tpgr.train(table, context_columns=["site"], without="encoder", **QUICK)
    assert model.info()["feedback"] == "likes"
    for site, country in enumerate(COUNTRIES, 1):
        assert list_countries(model.session().recommend(10, context={"site": site})) == {country}


def test_first_list_keeps_the_trend_if_items_expire(users):
    """Each of 8 weeks has its own items, and those of the last week have the fewest likes."""
    random = np.random.default_rng(5)
    rows = [
        (user.user_id, f"{user.country}-{week}-{item}", 1_700_000_000 + 604_800 * (week + random.random()))
        for user in users.itertuples()
        for week in range(8)
        for item in random.choice(12 if week == 7 else 5, 2, replace=False)
    ]
    log = pd.DataFrame(rows, columns=["user", "item", "time"])
    model = tpgr.train(log, user_features=users, without="encoder", **QUICK)
    assert {entry.item[:4] for entry in model.session().recommend(5, context={"country": "FR"})} == {"FR-7"}


def test_unseen_number_joins_its_bin(log, users):
    ages = 20 + 20 * (users.index % 3) + np.random.default_rng(4).integers(0, 20, USER_COUNT)
    model = tpgr.train(log, user_features={"user": users.user_id, "age": ages}, **QUICK)
    for age, country in ((3, "DE"), (50.5, "FR"), (120, "NA")):
        assert set(pd.Series(model.recommend(context={"age": age})["item"]).str[:2]) == {country}


def test_command_matches_python_at_any_thread_count(command, tmp_path, log, users, country_model):
    workspace = Workspace(command, tmp_path)
    log.to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "users.gz").write_bytes(gzip.compress(users.to_csv(index=False, sep=";").encode()))
    options = [f"--{name}={value}" for name, value in QUICK.items()]
    workspace.run("train", "log.csv", "-o", "model", "--user-features", "users.gz", "--threads=1", *options)
    country_model.save(tmp_path / "expected")
    assert (tmp_path / "model").read_bytes() == (tmp_path / "expected").read_bytes()

    def recommend(*arguments):
        lists = pd.read_csv(io.StringIO(workspace.run("recommend", "model", "-k3", *arguments)[0]))
        return {user: set(rows.item.str[:2]) for user, rows in lists.groupby("user")}

    visitors = ["--user-features", workspace.write("visitors.csv", "id,country,plan", "a,FR,x", "b,NA,y")]
    history = workspace.write("history.csv", "user,item,rating", "b,DE-1,")
    assert recommend("--context", "country=FR") == {"new": {"FR"}}
    assert recommend(*visitors) == {"a": {"FR"}, "b": {"NA"}}
    assert recommend(*visitors, "--history", history) == {"b": {"NA"}}
    assert recommend(*visitors, "--context", "country=DE") == {"a": {"DE"}, "b": {"DE"}}
    assert "KEY=VALUE" in workspace.run("recommend", "model", "--context", "DE", status=2)[1]


@pytest.mark.parametrize(
    ("content", "expected_keys"),
    [
        ("1::F::1::10::48067\n2::M::56::16::70072\n", ["gender", "age", "occupation", "zip"]),
        ("1\tDE\t25\n2\tFR\t30\n", ["column2", "column3"]),
        ("land,who\nDE,1\nFR,2\n", ["land"]),
        ("user_id:token\tjob:token\n1\tcook\n2\tcook\n", ["job"]),
        ('{"age": 2, "user": 1}\n{"age": 1, "user": 2}\n', ["age"]),
    ],
)
def test_user_file_keys(tmp_path, content, expected_keys):
    (tmp_path / "users").write_text(content)
    log = {"user": [1, 1, 2, 2], "item": [1, 2, 1, 3]}
    model = tpgr.train(log, user_features=tmp_path / "users", **QUICK)
    assert model.info()["ignored_context_keys"] == expected_keys


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"user_features": {"user": ["other"], "age": [3]}}, "no id in column .user. is a user of the log"),
        ({"user_features": {"user": ["u1"]}}, "no user attributes"),
        ({"user_features": {"user": ["u1"], "site": [3]}, "context_columns": "site"}, "is also in"),
        ({"user_features": {"user": ["u1"]} | {f"a{n}": [1] for n in range(65)}}, "more than 64"),
        ({"context_columns": "device"}, "no column .device."),
        ({"context_columns": "site,site"}, "two options or entries name column"),
        ({"context_columns": "site", "preset": "paper"}, "cannot use .context_columns"),
    ],
)
def test_bad_input_is_explained(log, options, message):
    with pytest.raises(tpgr.InputError, match=message):
        tpgr.train(log.assign(site="web"), **options)
