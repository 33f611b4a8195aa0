"""Prices, and where keys go. No host is needed."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gungnir_loop.commands.run.connection import Connection
from gungnir_loop.commands.run.servers import key_variable, origin_of, split_model
from gungnir_loop.errors import UsageError
from gungnir_loop.prices import Tariff, dollars, parse_price
from gungnir_loop.results import Usage

NOON = datetime(2026, 10, 1, 12, tzinfo=UTC).timestamp()
TOKENS = {"input_tokens": 1_000_000, "output_tokens": 500_000}


def test_cached_input_has_its_own_rate_and_a_given_price_covers_only_other_models():
    known = Tariff("deepseek-flash", "deepseek-official")
    assert 0 < known.cost(TOKENS | {"cached_tokens": 900_000}, NOON) < known.cost(TOKENS, NOON)
    assert known._replace(price=(50, 50)).cost(TOKENS, NOON) == known.cost(TOKENS, NOON)
    assert Tariff("mine", "deepseek-official", (2, 4)).cost(TOKENS, NOON) == 4


@pytest.mark.parametrize("server", ["http://localhost:11434/v1", "my-openai-proxy"])
def test_a_known_name_on_another_server_has_no_known_price(server):
    assert Tariff("gpt-4o", "https://api.openai.com/v1").cost(TOKENS, NOON) > 0
    assert Tariff("gpt-4o", server).cost(TOKENS, NOON) is None
    assert Tariff("gpt-4o", server, (0, 0)).cost(TOKENS, NOON) == 0


def test_an_unknown_cost_is_never_shown_as_nothing():
    local, paid = Usage(input_tokens=9), Usage(input_tokens=5, priced_tokens=5, dollars=0.00042)
    assert (local.cost, local.cost_text) == (None, "cost unknown")
    assert local.plus(paid).cost_text == "$0.00042 and an unknown cost"
    assert local.plus(paid).less(local).cost == 0.00042
    assert [*map(dollars, (0, 0.05, 0.012, 1234.5))] == ["$0.00", "$0.05", "$0.012", "$1,234.50"]


@pytest.mark.parametrize("text", ["", "1", "1,2,3", "-1,2", "nan,1", "1,inf", "$1,$2"])
def test_a_bad_price_is_refused(text):
    with pytest.raises(UsageError, match="IN,OUT"):
        parse_price(text)


def test_a_models_name_may_hold_an_at_sign():
    assert split_model("@cf/a@1") == ("@cf/a@1", None)
    assert split_model("a@1@https://b.example/v1") == ("a@1", "https://b.example/v1")
    for bad in ("http://a.example", "@http://a.example", "a@ftp://b", "a@https://me:pw@b.example"):
        with pytest.raises(UsageError):
            split_model(bad)


def test_a_providers_model_is_priced_by_the_library_or_else_by_the_hosts_list():
    tokens = {"input_tokens": 10**5, "cached_tokens": 9 * 10**4, "output_tokens": 10**4}
    assert Tariff("grok-4.3", "xai").cost(tokens, 1.79e9) > 0
    assert Tariff("new", "xai").cost(tokens, 1.79e9) is None
    assert Tariff("new", "xai", (10, 50, 1, 0)).cost(tokens, 1.79e9) == pytest.approx(0.69)


_LABELS = st.lists(st.sampled_from(["a", "-", ".", "_", "http", "https", "80"]), max_size=5)
_URLS = st.builds(
    "{}://a{}{}".format,
    st.sampled_from(["http", "https"]),
    _LABELS.map("".join),
    st.sampled_from(["", ":80", ":443"]),
)


@given(st.lists(_URLS, min_size=20))
def test_no_two_servers_share_a_keys_variable(urls):
    servers = {}
    for url in [*urls, "http://a", "https://a.http.80", "https://a-a", "https://a.a"]:
        if name := key_variable(url):
            assert servers.setdefault(name, origin_of(url)) == origin_of(url)


@pytest.mark.parametrize(
    ("name", "url", "key"),
    [
        ("b", "https://one.example/v1", "first"),
        ("b@https://one.example/other", "https://one.example/other", "first"),
        ("b@https://two.example/v1", "https://two.example/v1", "second"),
        ("b@http://two.example/v1", "http://two.example/v1", ""),
        ("b@https://two-example/v1", "https://two-example/v1", ""),
        ("b@https://api.deepseek.com", None, ""),
    ],
)
def test_each_server_has_its_own_key(name, url, key):
    env = {"GUNGNIR_API_KEY": "first", "GUNGNIR_API_KEY_TWO_EXAMPLE": "second"}
    chosen = Connection(model="a", base_url="https://one.example/v1", env=env).for_model(name)
    assert (chosen.tariff().model, chosen.base_url, chosen.env["GUNGNIR_API_KEY"]) == (
        "b",
        url,
        key,
    )
