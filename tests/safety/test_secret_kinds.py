"""Each kind of place where tools print a secret, and the text that only resembles it."""

import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anymo.safety.known_keys import MASK
from anymo.safety.redact import redact

RANDOM = "Zq7Lm2Xv9Rt4Kp1Wn8Bc" + "Hj5Yd3Fs6Ga0UeT1"
PASSWORD = "Zx81kQ" + "w7LmPa"
WORD = "swordfish"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


TOKENS = [
    *(prefix + RANDOM for prefix in ["vcp_", "nfp_", "pscale_pw_", "glsa_", "lsv2_pt_", "acme_"]),
    "npg_" + PASSWORD,
    "Astra" + f"CS:{'abcdEFGH' * 3}:{'0a1b' * 16}",
    "sk-or" + ".ABCDEFGH12345678.ijklmnop_QRS-9876543210zz",
    f"{PASSWORD}.{RANDOM}",
    f"fm2_a1+{RANDOM}/{RANDOM}==",
    encoded(f"postgres://app:{PASSWORD}@db/shop"),
    encoded("sk-proj-" + RANDOM),
    encoded(f"deploy:{PASSWORD}"),
]
PLACES = [
    ("     3\tDB_PASSWORD={}", "@Xk9(mP2"),
    (".env:4:DB_PASSWORD={}", "*Xk9[mP2"),
    ("+DB_PASSWORD={}\n+PORT=80", "my dog has fleas"),
    ("password: {}\nuser: me", "correct horse battery"),
    ("password: {}", "!" + PASSWORD),
    ("DB_PASSWORD={} psql shop", WORD),
    ("    7\t- name: DB_PASSWORD\n    8\t  value: {}", WORD),
    ('{{\n  "Name": "/db/password",\n  "Type": "String",\n  "Value": "{}"\n}}', WORD),
    ("- value: {}\n  name: DB_PASSWORD", WORD),
    ("data:\n  anything: {}\nkind: Secret\nmetadata:\n  name: app", encoded(WORD)),
    ("Your new API token:\n\n  {}\n", RANDOM),
    ("az login -u app -p {}", PASSWORD),
    ("aws ssm put-parameter --name /prod/db/password --value {}", WORD),
    ("aws ssm put-parameter --name /prod/db --value={}", PASSWORD),
    ("aws ssm put-parameter \\\n  --value '{}' \\\n  --name db --type SecureString", "a b; c"),
    ("az keyvault secret set --vault-name v --name db --value {}", WORD),
    ('network={{\n\tssid="Home"\n\tpsk="{}"\n\tkey_mgmt=WPA-PSK\n}}', "my dog has fleas"),
    ("[wifi-security]\nkey-mgmt=wpa-psk\npsk={}\n", WORD),
    ("network={{\n\tpsk={}\n}}", "0a1b" * 16),
    ("nmcli con modify home wifi-sec.key-mgmt wpa-psk wifi-sec.psk {}", WORD),
    ("iface wlan0 inet dhcp\n  wpa-psk {}\n", WORD),
    ("wpa_passphrase 'My Home' {} > wpa.conf", WORD),
    ("<keyMaterial>{}</keyMaterial>", WORD),
    (" id | api_token \n----+-----------\n  1 | {}\n(1 row)", RANDOM),
    ("redis-cli -h cache -a '{}' ping", WORD),
    ("echo {} | docker login --password-stdin", WORD),
    ("helm install --set auth.password={} db", WORD),
    ("ALTER USER app IDENTIFIED BY '{}';", WORD),
    ("app:{}@tcp(db:3306)/shop", WORD),
    ("host=db user=app password={} dbname=shop", WORD),
    ("db:5432:*:app:{}\n", WORD),
    ("machine host login me password {}", WORD),
    ("user,password,role\nalice,{},admin", WORD),
    ("| User | API key |\n|---|---|\n| app | `{}` |", RANDOM),
    ("INSERT INTO users (password, name) VALUES ('{}', 'somebody');", WORD),
    ("Cookie: theme=dark; sid={}; lang=en", RANDOM),
    ('os.environ.get("DB_PASSWORD", "{}")', WORD),
    ('process.env.JWT_SECRET || "{}"', WORD),
    ("password: ${{DB_PASSWORD:-{}}}", WORD),
]
HARMLESS = [
    "Final pass: `strip_comments()`",
    'Second pass: "resolve names"',
    "password: the one that you chose",
    f"toolu_01{RANDOM[:22]} and chatcmpl-{RANDOM[:29]}",
    "docker run -u root -p 8080:80 nginx && mkdir -p build2",
    'docker login -u ci -p "$REGISTRY_PASS"',
    "- name: PASSWORD_FILE\n  value: /run/secrets/db",
    "- name: DB_PASSWORD\n- name: REGION\n  value: eu-west-1",
    "| Token | Meaning |\n|---|---|\n| IDENTIFIER | A name |",
    "Cookie: theme=dark; lang=en-GB",
    "aws ssm put-parameter --name /prod/region --value eu-west-1 --type String",
    "aws ssm put-parameter --name /prod/ami --value ami-0c55b159cbfafe1f0",
    'aws ssm put-parameter --name db --type SecureString --value "$DB_PASSWORD"',
    "The office uses WPA-PSK authentication, and wpa_passphrase prints settings for it.",
    "connect(identity, psk=psk)",
    'os.environ.get("PASSWORD_MIN_LENGTH", "12")',
    "const tokens = text.toLowerCase().split(' ');",
    "The form is scheme://user:pass@host",
    encoded("Nothing in this sentence is hidden."),
]


@pytest.mark.parametrize("token", TOKENS)
def test_a_token_needs_no_name(token):
    assert redact(f"Use {token} today.") == f"Use {MASK} today."


@pytest.mark.parametrize(("form", "secret"), PLACES)
def test_only_the_secret_is_masked(form, secret):
    assert redact(form.format(secret)) == form.format(MASK)


@pytest.mark.parametrize("text", HARMLESS)
def test_a_look_alike_is_unchanged(text):
    assert redact(text) == text


def test_base64_that_is_broken_into_lines_is_masked_whole():
    lines = base64.encodebytes(f"# {'note ' * 30}\nDB_PASSWORD={PASSWORD}\n".encode()).decode()
    assert redact(lines) == MASK + "\n" * lines.count("\n")


PIECES = [*TOKENS, *HARMLESS, *(form.format(secret) for form, secret in PLACES), *"\n\n ,=:\"'|"]


@given(st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from(["", "filler\n" * 1200]))
def test_redacting_again_changes_nothing_and_lines_keep_their_numbers(pieces, filler):
    text = filler + "".join(pieces)
    redacted = redact(text)
    assert redact(redacted) == redacted
    assert redacted.count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "unit",
    [
        "a@",
        " -p ",
        "password,a\n",
        "cookie: ",
        "name: password\n",
        "YWFh",
        ":*:",
        "a1-",
        "kv set --value ",
        "wpa-psk ",
        "wpa_passphrase a",
    ],
)
def test_many_near_misses_finish(unit):
    # Quadratic matching would take minutes here.
    assert redact(unit * (300_000 // len(unit)) + "\n\nend").endswith("\nend")
