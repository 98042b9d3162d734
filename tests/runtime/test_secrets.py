"""Secrets are masked in all that is stored and read, and ordinary settings and code are not."""

import json
import time
from pathlib import Path

import pytest
from support import ROOT, command

import sacred_guard
from sacred_guard import journal
from sacred_guard.model import Holder, MemorySnapshot, Site, Window
from sacred_guard.runtime.secrets import is_secret, redact

HEX = "9f86d081884c7d659a2feaa0c55ad015"
SECRET_NAMES = """
    password db.password PGPASSWORD dbPassword passwd smtp_pass DB_PWD passphrase api_key apiKey
    APIKey apikey x-api-key WANDB_API_KEY wandb.key OPENAI_API_KEY_2 api_key_prod api_keys.openai
    token hf_token HF_TOKEN hub_token authToken use_auth_token logger.neptune.api_token bot_token
    AWS_SESSION_TOKEN secret client_secret SECRET_KEY aws_secret_access_key aws_access_key_id
    secrets.wandb credentials.github private_key AccountKey Authorization slack_webhook_url
"""
ORDINARY = {
    "max_tokens": 4096,
    "max_new_tokens": "2048",
    "tokens_per_batch": 65536,
    "tokenizer": "meta-llama/Llama-2-7b-hf",
    "tokenizer_name": "gpt2",
    "token_type": "bpe",
    "eos_token": "<|endoftext|>",
    "padToken": "PADDING",
    "pad_token_id": 50256,
    "additional_special_tokens": "['<a>', '<b>']",
    "initializer_token": "sculpture",
    "think_token": "<think>",
    "routing": "token",
    "use_auth_token": True,
    "hf_token": None,
    "hub_token": "${oc.env:HF_TOKEN}",
    "api_key_file": "/etc/keys/openai",
    "secret_size": 1024,
    "sort_key": "src_len",
    "metric_key": "val/top1_accuracy",
    "first_stage_key": "jpg",
    "monitor_key": "mAP50",
    "obs_keys": "agentview_image",
    "key_dim": 1024,
    "prng_key": 20240501,
    "env_args.key": "lbforaging:Foraging-8x8-2p-3f-v3",
    "env.key": "pz-mpe-simple-spread-v3",
    "task.key": "BreakoutNoFrameskip-v4",
    "key": "rware:rware-tiny-2ag-v2",
    "keypoints": "coco17",
    "forward_pass": "fused",
    "author": "ann",
    "sig": "learned",
    "data": "https://example.org:8080/d.tar?split=train&rev=3",
    "code": "git+https://example.org/a/b.git@main",
    "remote": "ssh://git@example.org/a.git",
    "db": "mongodb://ann@[::1]:7/sacred?authSource=admin",
}


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_a_value_under_a_secrets_name_is_masked_however_it_is_written(name):
    assert is_secret(name, "hunter2")
    for form in ("a {}={} b", "a --{} {} b", "{}: {}", "{{'{}': '{}'}}", "['--{}', '{}']"):
        assert redact(form.format(name, "hunter2")) == form.format(name, "***")


@pytest.mark.parametrize(("name", "value"), ORDINARY.items())
def test_an_ordinary_setting_stays(name, value):
    assert not is_secret(name, value)
    for text in (f"train.py with {name}={value}", f"--{name} {value}", repr({name: value})):
        assert redact(text) == text


#: Each § stands for a secret.
TEXTS = [
    "mongodb://ann:§@host:27017/db and redis://:§@host",
    "https://§@example.org/a/b.git@main",
    "https://example.org/d?se=2030&sig=§&sp=r",
    "https://example.org/d?X-Amz-Credential=§&X-Amz-Signature=§&X-Amz-Expires=60",
    "mongodb://host/?authMechanismProperties=AWS_SESSION_TOKEN:§",
    "Server=db;Pwd=§;Database=runs",
    "can't log in: Namespace(lr=0.1, token='§')",
    "curl -H 'Authorization: Basic §' -H 'X-Other: 1'",
    '{"command": "{\\"password\\": \\"§\\"}"}',
    "Client.sessions['https://§@example.org']",
    "https://hooks.slack.com/services/§",
    "runs/secret: no such file, in load (secrets.py:1200)",
]
CODE = [
    'fetch(step, token="§", retries=3)',
    "API_KEY: str | None = '§'  # was password=§",
    'os.environ["HF_TOKEN"] = "§"',
    'token = os.environ.get("HF_TOKEN", "§")',
    'parser.add_argument("--api-key", type=str, default="§", help="for uploads")',
    'run(["upload", "--password", "§", "--fast"])',
    'os.system("upload --token § --fast")',
    'get(url, auth=("§", "§"), headers={"Authorization": "§", "Accept": "text"})',
    'server.login("§", "§")',
    'connect("host=db password=§", timeout=3)',
    'connect(password=b"§',
    'MongoClient("mongodb://ann:§',
    "login(token=token, password=args.password, api_key=os.environ['API_KEY'])",
    "best = sorted(runs, key=lambda run: run['loss'])",
    "token = tokens[step]; key, subkey = jax.random.split(key)",
    'if token == "<pad>" or key == "loss":',
    'password = input("Password: ") or print("token:", token, "key=" + key)',
    'url = f"mongodb://{user}:{password}@{host}:{port}/db?token={token}"',
    'headers = {"Authorization": f"Bearer {token}"}',
    'log(key=f"train/{name}_{step % 10}", parent_key=f"{prefix}[{index}]")',
    'columns = ["token", "label"]',
    "def load(token: str, password: str = None) -> dict:",
]


@pytest.mark.parametrize("form", TEXTS + CODE)
def test_only_the_secret_is_masked_and_masking_again_changes_nothing(form):
    masked = redact(form.replace("§", "hunter2"), is_code=form in CODE)
    assert masked == form.replace("§", "***") == redact(masked, is_code=form in CODE)


@pytest.mark.parametrize(
    "text",
    [
        f"wandb.login(key='{HEX}')",
        f"service_key={HEX}",
        f"upload('hf_{HEX}', 'sk-proj-{HEX}', 'Bearer {HEX}')",
        f"mongodb://ann:a/b@{HEX}@host",
        f"password='two words, \\' {HEX}'",
        f"password=a&b,c){HEX}",
        f"-----BEGIN PRIVATE KEY-----\n{HEX}\n-----END PRIVATE KEY-----",
    ],
)
def test_a_secret_is_masked_whole(text):
    assert HEX[-8:] not in redact(text)


@pytest.mark.parametrize(
    "piece", ["a", "A", " ", "-", "'", "\\", "://a:", "key=", "key=a:", "token='", "--a ", "aaB"]
)
def test_time_grows_in_proportion_to_the_text(piece):
    def cpu_seconds(count):
        began = time.thread_time()
        for text in (piece * count, f"key={piece * count}!", f"a{piece * count}"):
            redact(text), redact(text, is_code=True)
        return time.thread_time() - began

    assert cpu_seconds(10_000) < 100 * cpu_seconds(500) + 0.02  # Its square would be 400 times.


def test_the_journal_stores_no_secret():
    line = 'fetch(token="hunter2", password=password)'
    encoder = journal.Encoder(lambda file, number: {number: line})
    window = Window(
        1, 1, 1, 1, sites={Site("code", "f", "a.py", 1, ""): 1}, rivals={"up --token hunter2": 1}
    )
    holder = Holder("cache['db://ann:hunter2@host']", "list", 1)
    stored = encoder.encode(window) + encoder.encode(MemorySnapshot(0, 0, 0, holders=(holder,)))
    stored += journal.line_of("facts", config={"db.password": "hunter2", "pin_password": 20240501})
    stored += journal.line_of("problem", text="OSError: token=hunter2", traceback=line)
    assert b"hunter2" not in stored and b"20240501" not in stored
    assert b'fetch(token=\\"***\\", password=password)' in stored


@pytest.mark.parametrize(
    ("sample", "line"),
    [("attached_v1", "time.sleep(loading)"), ("v2/worker", "self.frames.append")],
)
def test_a_secret_that_an_older_release_stored_is_masked_when_read(capsys, sample, line):
    Path("run").mkdir()
    for path in (ROOT / "tests/formats" / sample).rglob("*.json*"):
        planted = path.read_text().replace(line, "login(token='hunter2', password=password)")
        Path("run", path.name).write_text(planted)
    printed = command(capsys, "check", "run", "--json", "--html", "page.html")[1]
    assert "hunter2" not in printed + Path("page.html").read_text()
    sources = sacred_guard.check("run").runs[0].timeline.sources.values()
    assert any("login(token='***', password=password)" in each for each in sources)


def test_a_trackers_settings_are_masked_when_read():
    Path("run").mkdir()
    Path("run/log.csv").write_text("step,elapsed\n" + "".join(f"{n},{n}\n" for n in range(50)))
    settings = {
        "db": {"password": "hunter2"},
        "mirrors": ["mongodb://a-long-name:hunter2@h", {"token": "hunter2"}],
        "max_tokens": 4096,
    }
    Path("run/config.json").write_text(json.dumps(settings))
    config = sacred_guard.check("run").runs[0].timeline.config
    assert "ter2" not in str(config)
    assert (config["db.password"], config["max_tokens"]) == ("***", 4096)
