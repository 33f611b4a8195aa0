"""The providers that the host speaks to natively, and the variables that each one reads."""

import re
from collections.abc import Mapping
from typing import NamedTuple


class Provider(NamedTuple):
    id: str
    """The host's name for it, which users write before the `/`."""
    keys: tuple[str, ...]
    """The variables that may hold its API key. The first that is set counts."""
    addresses: tuple[str, ...]
    """The variables that may hold its address. The first that is set counts."""
    api_path: str = ""
    """What the provider's own clients add to that address, and the host does not."""
    logins: tuple[str, ...] = ()
    """The variables of its other ways to sign in, which the host reads for itself."""
    routing: tuple[str, ...] = ()
    """Variables by which its client would pick another address than the one that it is given."""

    def key_variable(self, env: Mapping[str, str]) -> str | None:
        return _first_set(self.keys, env)

    def has_login(self, env: Mapping[str, str]) -> bool:
        return _first_set(self.logins, env) is not None

    def address_variable(self, env: Mapping[str, str]) -> str | None:
        return _first_set(self.addresses, env)

    def address(self, env: Mapping[str, str]) -> str | None:
        """Return the address that the user has put in place of the provider's own, if any."""
        if (variable := self.address_variable(env)) is None:
            return None
        return env[variable].strip().rstrip("/").removesuffix(self.api_path) + self.api_path


def _first_set(variables: tuple[str, ...], env: Mapping[str, str]) -> str | None:
    return next((name for name in variables if env.get(name, "").strip()), None)


def _usual(name: str, key: str | None = None, api_path: str = "") -> Provider:
    """Describe a provider whose variables are `NAME_API_KEY` and `NAME_BASE_URL`."""
    key = key or f"{name.upper().replace('-', '_')}_API_KEY"
    address = re.sub(r"_(API_KEY|TOKEN)$", "_BASE_URL", key)
    return Provider(name, (key,), (address,), api_path)


_ALL = (
    _usual("anthropic")._replace(logins=("ANTHROPIC_AUTH_TOKEN",)),
    _usual("openai"),
    Provider(
        "google", ("GEMINI_API_KEY", "GOOGLE_API_KEY"), ("GOOGLE_GEMINI_BASE_URL",), "/v1beta"
    ),
    Provider(
        "amazon-bedrock",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"),
        logins=(
            "AWS_PROFILE",
            "AWS_ACCESS_KEY_ID",
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        ),
        routing=("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL", "AWS_CONFIG_FILE"),
    ),
    Provider(
        "azure",
        ("AZURE_OPENAI_API_KEY",),
        ("AZURE_OPENAI_BASE_URL", "AZURE_OPENAI_ENDPOINT"),
        routing=("AZURE_OPENAI_BASE_URL", "AZURE_OPENAI_RESOURCE_NAME"),
    ),
    Provider(
        "google-vertex",
        ("GOOGLE_CLOUD_API_KEY",),
        ("GOOGLE_VERTEX_BASE_URL",),
        logins=("GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"),
        routing=("GOOGLE_VERTEX_BASE_URL", "GOOGLE_CLOUD_LOCATION"),
    ),
    _usual("cerebras", api_path="/v1"),
    _usual("groq", api_path="/openai/v1"),
    *map(_usual, ("openrouter", "xai", "mistral", "fireworks", "together", "baseten", "nvidia")),
    *map(_usual, ("meta", "minimax", "minimax-cn", "zai", "zai-coding-cn", "ant-ling", "radius")),
    *map(_usual, ("opencode", "qwen-token-plan", "qwen-token-plan-cn", "xiaomi")),
    *(_usual(f"xiaomi-token-plan-{region}") for region in ("ams", "cn", "sgp")),
    *(
        _usual(name, "CLOUDFLARE_API_KEY")._replace(
            routing=("CLOUDFLARE_ACCOUNT_ID", "CLOUDFLARE_GATEWAY_ID")
        )
        for name in ("cloudflare-ai-gateway", "cloudflare-workers-ai")
    ),
    _usual("github-copilot", "COPILOT_GITHUB_TOKEN"),
    _usual("huggingface", "HF_TOKEN"),
    _usual("kimi-coding", "KIMI_API_KEY"),
    _usual("moonshotai", "MOONSHOT_API_KEY"),
    _usual("moonshotai-cn", "MOONSHOT_API_KEY"),
    _usual("opencode-go", "OPENCODE_API_KEY"),
    _usual("qwen-token-plan-individual", "QWEN_TOKEN_PLAN_API_KEY"),
    _usual("vercel-ai-gateway", "AI_GATEWAY_API_KEY"),
)
PROVIDERS = {provider.id: provider for provider in _ALL}
"""DeepSeek is not among them, since the host has an adapter of its own for it."""

_FAMILIES = {
    "anthropic": r"claude|opus|sonnet|haiku",
    "openai": r"gpt|chatgpt|o\d",
    "google": r"gemini",
    "xai": r"grok",
}


def maker_of(model: str) -> str | None:
    """Return the provider that makes this model, if its name is of a well-known family."""
    return next((maker for maker, name in _FAMILIES.items() if re.match(name, model, re.I)), None)


def how_to_choose(env: Mapping[str, str]) -> str:
    """Say how to name another provider, with one whose key is set as the example."""
    for provider in map(PROVIDERS.__getitem__, (*_FAMILIES, "openrouter")):
        if variable := provider.key_variable(env):
            return f"use {variable} with --model {provider.id}/NAME"
    return "name another model with --model PROVIDER/NAME, or with --base-url and --model"
