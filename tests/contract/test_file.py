import json

import pytest

from gungnir_loop.checks import CheckKind
from gungnir_loop.contract.file import parse_contract
from gungnir_loop.contract.model import Contract
from gungnir_loop.contract.tables import parse_toml
from gungnir_loop.errors import PluginError, UsageError
from gungnir_loop.plugins import Plugins
from gungnir_loop.supervisor.given_contract import GivenContract

KINDS = Plugins({}).check_kinds()
SAMPLE = '''\
goal = """Fix the café
importer"""
protect = ["tests/**", "./pytest.ini"]
poll = ["kubectl get *"]

[[check]]
run = "pytest -q"
timeout = "1h 30m"
[[check]]
run = "pytest -q"
[[check]]
file = "CHANGELOG.md"
contains = "importer"
[[check]]
answer = "schema.json"

[limits]
steps = 1_000
quiet = "1.5m"
'''


@pytest.fixture
def load(tmp_path):
    (tmp_path / "schema.json").write_text('\ufeff{"type": "object"}', encoding="utf-8")
    (tmp_path / "bad.json").write_text('{"type": "thing"}')

    def loaded(content):
        path = tmp_path / "my contract.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return GivenContract.from_contract_file(path, KINDS).contract

    return loaded


def test_a_contract_is_read_with_defaults_and_survives_the_ledgers_json(load):
    contract = load(SAMPLE)
    limits = contract.limits
    assert (limits.steps, limits.quiet, limits.refusals, limits.time) == (1000, 90, 3, None)
    assert [check.settings.get("timeout") for check in contract.checks] == [5400, 600, None, None]
    assert contract.verdict_names[:3] == ["protected paths", "pytest -q", "pytest -q (2)"]
    assert Contract.from_json(json.loads(json.dumps(contract.to_json()))) == contract


def test_crlf_and_a_bom_change_nothing(load):
    assert load("\ufeff" + SAMPLE.replace("\n", "\r\n")) == load(SAMPLE)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("protects = []", "protects: unknown key; did you mean 'protect'?"),
        ('protect = "tests/**"', 'protect: must be a list, like ["one", "two"]'),
        ('protect = ["/etc/*"]', "protect: '/etc/*' is not inside the workspace"),
        ("protect = ['tests\\unit']", "separate folders with /"),
        ('[check]\nrun = "x"', "check: must be tables; begin each with [[check]]"),
        ('[[checks]]\nrun = "x"', "did you mean 'check'?"),
        ('[[check]]\nrn = "x"', "check[1].rn: unknown key; did you mean 'run'?"),
        ('[[check]]\nrun = "x"\nfile = "y"', "check[1]: needs exactly one of"),
        ('[[check]]\nrun = "x"\ntimeout = "10 mins"', "check[1].timeout: '10 mins' is no duration"),
        ('[[check]]\nrun = "x"\nexit = true', "check[1].exit: must be a whole number"),
        ('[[check]]\nfile = "../x"', "check[1].file: '../x' is not inside"),
        ('[[check]]\nfile = "*.orig"\nabsent = true', "takes one path and no wildcard"),
        ('[[check]]\nfile = "x"\nsha256 = "abc"', "sha256: must be 64 hex digits"),
        ('[[check]]\nfile = "x"\nabsent = true\ncontains = "y"', "an absent file has no content"),
        ('[[check]]\nanswer = "none.json"', "answer: none.json: No such file"),
        ('[[check]]\nanswer = "bad.json"', "name a JSON Schema file"),
        ("[limits]\ntime = 600", 'limits.time: 600 is no duration; write one like "90s"'),
        ('[limits]\nwait = "0s"', "limits.wait: '0s' is out of range"),
        ('[limits]\nsteps = "5"', "limits.steps: must be a whole number, without quotes"),
        ("[limits]\nsteps = 0", "limits.steps: must be at least 1"),
        ("[limits]\nstall_notice = 9", "limits.stall_stop: must be above stall_notice"),
        ("goal = “curly”", "(at line 1, column 8): 'goal = \\u201ccurly"),
        ('goal = "café"'.encode("utf-16"), "save it as UTF-8"),
        pytest.param("#" * 300_000, "over the size limit of 256 KiB", id="large"),
        pytest.param('[[check]]\nrun = "x"\n' * 201, "over the limit of 200 checks", id="many"),
    ],
)
def test_a_fault_is_refused_with_file_key_and_cure(load, content, complaint):
    with pytest.raises(UsageError) as refused:
        load(content)
    assert "my contract.toml: " in str(refused.value)
    assert complaint in str(refused.value)


def test_a_check_kind_that_breaks_is_named(tmp_path):
    class Careless(CheckKind):
        key = "careless"

        def prepare(self, settings, folder):
            return {"careless": folder}

    with pytest.raises(PluginError, match=r"Careless failed: .*not JSON serializable"):
        parse_contract({"check": [{"careless": "x"}]}, "contract", tmp_path, [Careless()])


def test_all_faults_are_listed_at_once(load):
    with pytest.raises(UsageError) as refused:
        load("goal = 1\nbreef = false\n[limits]\ntime = 3")
    assert len(str(refused.value).splitlines()) == 3


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ('goal =\xa0"a"', "no-break space"),
        ('\xa0\xa0goal = "a"', "no-break space"),
        ('goal = "a"\u200b', "zero width space"),
        ("goal = \u201ca\u201d", "left double quotation mark"),
    ],
)
def test_a_character_that_only_looks_right_is_named(line, name):
    with pytest.raises(UsageError, match=f"remove the {name}"):
        parse_toml(f"brief = true\r\n{line}\r\n", "contract.toml")
