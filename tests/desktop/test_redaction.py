import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from desktop.common import redaction

RANDOM = "q7Zk2Vx9LmP4tRw8Ys3N"


def command(line):
    return {"command": shlex.split(line)}


@pytest.mark.parametrize(
    ("launch", "key"),
    [
        ({"env": {"GITHUB_TOKEN": "otter"}}, "otter"),
        ({"env": {"PGPASSWORD": "1234"}}, "1234"),
        ({"env": {"ANYTHING": "otter"}}, "otter"),
        ({"env": {"AWS_SECRET_ACCESS_KEY": "/otter/lamp"}}, "/otter/lamp"),
        ({"env": {"PROJECT": RANDOM}}, RANDOM),
        ({"env": {"DATABASE_URL": "postgres://me:otter@db.example/shop"}}, "otter"),
        ({"env": {"DB": "Server=x;Password=otter"}}, "Server=x;Password=otter"),
        ({"headers": {"Authorization": "Bearer otter"}}, "Bearer otter"),
        ({"headers": {"X-Custom": "otter"}}, "otter"),
        ({"url": "https://me:ot@t/er@x.example/mcp"}, "ot@t/er"),
        ({"url": "https://me:ot#ter@x.example/mcp"}, "ot#ter"),
        ({"url": "https://otter@x.example/mcp"}, "otter"),
        ({"url": "https://x.example/mcp?format=json&apiKey=otter"}, "otter"),
        ({"url": "https://x.example/mcp?otter"}, "otter"),
        ({"url": f"https://x.example/s/{RANDOM}/mcp"}, RANDOM),
        ({"url": "https://x.example/token/otter/mcp"}, "otter"),
        ({"url": "https://x.example/00000000-aaaa-4bbb-8ccc-dddddddddddd"}, "-4bbb-"),
        (command("run --api-key otter"), "otter"),
        (command("run --access-token=otter"), "otter"),
        (command("run --access-token=--otter"), "otter"),
        (command("run -p otter"), "otter"),
        (command(f"run {RANDOM}"), RANDOM),
        (command("run sk-otterlampstone"), "sk-otterlampstone"),
        (command("docker run -e SLACK=otter image"), "otter"),
        (command("docker run --env=SLACK=otter image"), "otter"),
        (command("npx mcp-remote https://x.example --header 'X-Mine: otter'"), "otter"),
        (command("npx server redis://:otter@localhost:6379"), "otter"),
        (command("run --dsn 'me:otter@tcp(db:3306)/shop'"), "otter"),
        (command("""run --config '{"braveApiKey": "otter"}'"""), "otter"),
        (command("sh -c 'cd /srv && run --password otter'"), "otter"),
        (command("sh -c '/srv/run --password otter'"), "otter"),
        (command("sh -c 'DEBUG=1 TOKEN=otter run'"), "otter"),
    ],
)
def test_a_key_is_found_wherever_it_is(launch, key):
    public, keys = redaction.split(launch)
    assert key not in repr(public) and key in repr(keys)
    assert redaction.filled(public, keys) == launch


@pytest.mark.parametrize(
    "launch",
    [
        command("npx -y @modelcontextprotocol/server-filesystem@2025.8.21 ~/Notes 'C:\\My Files'"),
        command("uvx mcp-server-time --local-timezone=Europe/Oslo -t stdio --max-tokens 500"),
        command("docker run -i --rm -p 80:80 -e GITHUB_TOKEN ghcr.io/github/github-mcp-server"),
        command("run --key-file /etc/run/key.pem --no-auth --token ${TOKEN} postgres://db/shop"),
        command("python3.11 -u server.py /tmp/Ab3dE6gH9jK2mN5pQ8/my.db"),
        {"env": {"LOG_LEVEL": "debug", "PRECISION": "2", "DATA": "/srv/data", "KEY": "${KEY}"}},
        {"url": "http://127.0.0.1:8000/api/v1/mcp?version=2025-06-18"},
        {"headers": {"Accept": "application/json", "Authorization": "Bearer ${env:KEY}"}},
    ],
)
def test_what_is_not_secret_stays(launch):
    assert redaction.split(launch) == (launch, {})


PIECES = [*":/@?&=#;- \né", "https://", "--key", "-H", "KEY", "${secret:KEY}", "${A}", "a", RANDOM]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=9).map("".join)


@given(st.lists(TEXTS, max_size=4), TEXTS, st.dictionaries(TEXTS, TEXTS, max_size=3))
def test_any_launch_comes_back_as_it_was(words, url, pairs):
    launch = {"command": words, "url": f"https://{url}", "env": pairs, "headers": pairs}
    assert redaction.filled(*redaction.split(launch)) == launch
