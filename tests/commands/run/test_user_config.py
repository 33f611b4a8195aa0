"""Options typed once: `config.toml`, what a run remembers, and `--continue`."""

import pytest
from support.providers import StrictProvider
from support.proving import run_json

from gungnir_loop.commands.run.api import newest_run, prepare_request
from gungnir_loop.commands.run.connection import ModelOptions
from gungnir_loop.commands.run.remembered_model import recall
from gungnir_loop.commands.run.user_config import UserConfig, config_path
from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.errors import UsageError
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.plans.runner import config_for_plan
from gungnir_loop.testing import bash, say

DONE = say("Done.")
LOCAL = "http://localhost:1/v1"
USUAL = """
model = "anthropic/a"
then = ["openai/b", "openai/c"]
examiner = "google/d"
reasoning = "low"

[limits]
steps = 7
cost = 2.5
time = "10m"
"""


class User:
    """Prepares runs and starts none."""

    def __init__(self, root):
        self.workspace, self.home = root / "workspace", root / "home"
        self.env = {"HOME": str(root), "DSH_HOME": str(self.home)}
        self.config = root / ".config" / "gungnir-loop" / "config.toml"
        self.config.parent.mkdir(parents=True)
        self.workspace.mkdir()

    def prepare(self, options=None, resume=None, **models):
        options = ContractOptions(**({"tests": "pytest"} if options is None else options))
        models = ModelOptions(**models)
        return prepare_request(
            "go", options, models, resume, self.workspace, self.env, lambda _: None
        )

    def start(self, **models):
        """Do what a host does when it has begun the session `first`."""
        log = self.home / "sessions" / "folder" / "first" / "session.v4.jsonl.zstd"
        log.parent.mkdir(parents=True)
        log.touch()
        self.prepare(**models).listener({"type": "session", "sessionId": "first"})

    def resume(self, **models):
        return self.prepare({}, "first", **models)


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


def models_of(run):
    connection = run.connection
    return connection.model, connection.base_url, connection.then, run.given.contract.examiner


def test_the_file_gives_what_is_left_out(user):
    user.config.write_bytes(b"\xef\xbb\xbf" + USUAL.replace("\n", "\r\n").encode())
    run = user.prepare()
    assert models_of(run) == ("anthropic/a", None, ("openai/b", "openai/c"), "google/d")
    limits = run.given.contract.limits
    assert (run.connection.reasoning, limits.steps, limits.cost, limits.time) == (
        "low",
        7,
        2.5,
        600,
    )


@pytest.mark.parametrize("file", ["gungnir.toml", "../contract.toml"])
def test_a_contract_overrides_the_file_and_options_override_both(user, file):
    user.config.write_text(USUAL)
    (user.workspace / file).write_text('examiner = "e"\n[limits]\nsteps = 500\ncost = 1')
    options = {"tests": "pytest", "limits": {"cost": 9, "attempts": 2}}
    options["contract"] = None if file == "gungnir.toml" else user.workspace / file
    run = user.prepare(options, model="xai/f", reasoning="max")
    assert models_of(run) == ("xai/f", None, ("openai/b",), "e")
    limits = run.given.contract.limits
    assert (run.connection.reasoning, limits.steps, limits.cost, limits.time) == (
        "max",
        500,
        9,
        600,
    )


@pytest.mark.parametrize(
    ("options", "then", "examiner"),
    [
        ({}, 0, None),
        ({"checks": ["true"]}, 2, None),
        ({"tests": "pytest", "in_place": True}, 0, None),
        ({"tests": "pytest", "examiner": ""}, 2, None),
        ({"tests": "pytest", "limits": {"attempts": 1}}, 0, "google/d"),
    ],
)
def test_a_default_that_a_run_cannot_use_is_left_out(user, options, then, examiner):
    user.config.write_text(USUAL)
    run = user.prepare(options)
    assert (len(run.connection.then), run.given.contract.examiner) == (then, examiner)


def test_names_that_were_written_for_one_server_do_not_go_to_another(user):
    user.config.write_text(USUAL)
    local = user.prepare(base_url=LOCAL, model="m")
    assert (models_of(local), local.connection.reasoning) == (("m", LOCAL, (), None), None)
    user.config.write_text(f'base_url = "{LOCAL}"\nmodel = "m"\nthen = "openai/gpt-oss"')
    assert models_of(user.prepare(model="openai/n")) == (
        "openai/n",
        LOCAL,
        ("openai/gpt-oss",),
        None,
    )
    assert models_of(user.prepare(base_url="", model="xai/n")) == ("xai/n", None, (), None)


@pytest.mark.parametrize("examiner", ["deepseek-flash", "openai/b"])
def test_a_projects_file_cannot_choose_a_provider(user, examiner):
    (user.workspace / "gungnir.toml").write_text(f'examiner = "{examiner}"')
    with pytest.raises(UsageError, match=f"have not chosen.*--examiner {examiner}"):
        user.prepare(model="anthropic/a")
    assert user.prepare(model="anthropic/a", then=(examiner,)).given.contract.examiner == examiner


@pytest.mark.parametrize(
    ("written", "fault"),
    [
        ('modle = "a"', "modle: unknown key; did you mean 'model'"),
        ('reasoning = "lots"', "reasoning: must be one of off, minimal"),
        ('base_url = "localhost:8080"', "base_url: must be an HTTP address"),
        ('then = ["a@ftp://b"]', "then: 'a@ftp://b' is not MODEL@URL"),
        ("[limits]\ncost = -1", "limits.cost: must be a number of US dollars"),
        ("[limits]\nmodel = 'a'", "limits.model: unknown key"),
        ("model = “a”", "not valid TOML"),
    ],
)
def test_a_fault_in_the_file_is_named(user, written, fault):
    user.config.write_text(written)
    with pytest.raises(UsageError, match=f"config.toml: {fault}"):
        user.prepare()


def test_only_the_given_environment_says_where_the_file_is():
    assert (config_path({}), UserConfig.load({})) == (None, UserConfig())
    usual = "/.config/gungnir-loop/config.toml"
    assert str(config_path({"HOME": "/h", "XDG_CONFIG_HOME": "."})) == f"/h{usual}"
    assert str(config_path({"HOME": "/h", "XDG_CONFIG_HOME": "/x/.config"})) == f"/x{usual}"
    with pytest.raises(UsageError, match="No such file"):
        UserConfig.load({"GUNGNIR_CONFIG": "/no/such.toml"})


def test_a_plan_does_not_move_to_the_usual_model_unasked():
    config = UserConfig(model="anthropic/a", limits={"cost": 1})
    assert (
        config_for_plan(config, []) == config_for_plan(config, ["--model", "anthropic/a"]) == config
    )
    local = ["--model", "m", "--base-url", LOCAL]
    assert config_for_plan(config, local) == UserConfig(limits={"cost": 1})


@pytest.mark.parametrize(
    ("given", "chosen"),
    [
        ({}, ("m", LOCAL, 32000, (0, 0))),
        ({"model": "n", "context": 64000}, ("n", LOCAL, 64000, (0, 0))),
        ({"model": "openai/n"}, ("openai/n", None, None, None)),
        ({"model": "deepseek-flash"}, ("deepseek-flash", None, None, None)),
        ({"base_url": "http://localhost:2"}, ("m", "http://localhost:2", None, None)),
    ],
)
def test_a_run_keeps_its_own_model_whatever_the_file_says_later(user, given, chosen):
    user.start(model="m", base_url=LOCAL, context=32000, price=(0, 0), reasoning="off")
    user.config.write_text(USUAL)
    run = user.resume(**given)
    now = run.connection
    assert (now.model, now.base_url, now.context, now.price) == chosen
    assert (now.reasoning, now.then, run.given.contract.examiner) == ("off", (), None)
    run.listener({"type": "session", "sessionId": "a later attempt's"})
    assert user.resume().connection == now


def test_a_run_does_not_follow_a_changed_address_unasked(user):
    user.env["OPENAI_BASE_URL"] = LOCAL
    user.start(model="anthropic/a", then=("openai/b",))
    assert user.resume().connection.model == "anthropic/a"
    del user.env["OPENAI_BASE_URL"]
    with pytest.raises(UsageError, match=f"this run had OPENAI_BASE_URL={LOCAL}"):
        user.resume()
    assert user.resume(model="c").connection.model == "anthropic/c"


def test_a_patch_is_taken_again_only_while_it_is_unchanged(user):
    patch = user.workspace / "patch.yml"
    patch.write_text("[]")
    user.start(patches=(patch,))
    assert user.resume().connection.patches == (patch,)
    patch.write_text("[{id: sandbox, disabled: true}]")
    with pytest.raises(UsageError, match="has changed or gone"):
        user.resume()
    assert user.resume(patches=(patch,)).connection.patches == (patch,)


def test_the_password_in_a_remembered_address_stays_out_of_the_ledger(user):
    url = "http://me:made-up-password@localhost:1/v1"
    user.start(model="m", base_url=url)
    with Ledger(user.home) as ledger:
        assert recall(ledger, "first").base_url == url
    assert b"made-up-password" not in ledger.path.read_bytes()


@pytest.mark.host_rows("llm-pi-ai")
def test_a_model_is_typed_once_and_a_follow_up_needs_no_id(host, model):
    config = host.root / "config.toml"
    config.write_text('model = "anthropic/claude-opus-4-7"\nreasoning = "low"\n[limits]\nsteps = 9')
    refused = host.gungnir("run", "--continue")
    assert (refused.returncode, "no run has worked in" in refused.stderr) == (2, True)
    with StrictProvider("anthropic") as claude:
        host.env |= claude.env | {"GUNGNIR_CONFIG": str(config)}
        claude.script(bash("touch fixed"), DONE, bash("touch more"), DONE)
        first = run_json(host, "fix it", "--check", "test -f fixed")
        assert host.gungnir("check", "--check", "true", "--no-sandbox").returncode == 0
        config.write_text('model = "deepseek-flash"')
        second = run_json(host, "--continue", "and one more")
    assert (first["outcome"], second["outcome"], claude.refusals) == ("proven", "proven", [])
    assert second["session"] == first["session"] == newest_run(host.workspace, host.env)
    assert (model.requests, (host.workspace / "more").exists()) == ([], True)
    last = claude.requests[-1]
    assert ("fix it" in last.text, "and one more" in last.text) == (True, True)
    assert last.body["output_config"] == {"effort": "low"}
    (host.workspace / "below").mkdir()
    with pytest.raises(UsageError, match="no run has worked in"):
        newest_run(host.workspace / "below", host.env)


def test_the_doctor_shows_the_file_and_each_models_key(host):
    config = host.root / "config.toml"
    config.write_text('model = "anthropic/claude-opus-4-7"\nthen = "openai/b"\n[limits]\ncost = 2')
    host.env |= {"GUNGNIR_CONFIG": str(config), "ANTHROPIC_API_KEY": "made-up-0123456789"}
    host.env["ANTHROPIC_BASE_URL"] = host.model.url
    del host.env["DEEPSEEK_API_KEY"]
    ran = host.gungnir("doctor")
    lines = [" ".join(line.split()) for line in ran.stdout.splitlines()]
    held = 'model = "anthropic/claude-opus-4-7", then = "openai/b", limits.cost = 2'
    assert f"pass config {config}: {held}" in lines
    assert f"pass model anthropic/claude-opus-4-7 at {host.model.url}; reasoning is high" in lines
    failed = [line for line in lines if line.startswith("fail")]
    assert failed == ["fail model there is no API key for openai; export OPENAI_API_KEY"]
