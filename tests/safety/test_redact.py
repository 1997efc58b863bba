import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import KEY

from anymo.safety.known_keys import MASK
from anymo.safety.redact import redact

RANDOM = "Zq7Lm2Xv9Rt4Kp1Wn8BcHj5Yd3Fs6Ga0UeT1"
BASE64 = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
BEGIN, END = "-----BEGIN RSA PRIVATE" + " KEY-----", "-----END RSA PRIVATE" + " KEY-----"


@pytest.mark.parametrize(
    "token",
    [
        KEY,
        "AKIA" + "IOSFODNN7EXAMPLE",
        *(prefix + RANDOM for prefix in ["sk-", "sk-proj-", "ghp_", "github_pat_", "glpat-"]),
        *(prefix + RANDOM for prefix in ["AIza", "ya29.", "hf_", "npm_", "sk_live_", "xoxb-12-"]),
        "ghp_" + "a" * 36,
        f"SG.{RANDOM[:22]}.{RANDOM}",
        "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxMjMifQ." + RANDOM,
    ],
)
@pytest.mark.parametrize("form", ["{}", "Use {}.", "f('{}')", "x={}&y", "é{}é", 'a\\n{}"'])
def test_a_token_is_masked_whole_wherever_it_stands(token, form):
    assert redact(form.format(token)) == form.format(MASK)


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ('SECRET_KEY = "{}"', "django-insecure-x#y$z%(1) 'q'"),
        ("password: str = '{}'", "correct horse"),
        ('{{"apiKey": "{}", "n": 1}}', "abc"),
        ('"{{\\"password\\": \\"{}\\"}}"', "hunter2"),
        ('settings["PASSWORD"] = "{}"', 'a\\"b'),
        ("db_password => '{}',", "swordfish"),
        ('token := "{}"', RANDOM),
        ('AUTH_TOKEN = "{}"', "plain-words"),
        ('STRIPE_KEY_PROD = "{}"', RANDOM),
        ("export DB_PASSWORD={}", "swordfish"),
        ("aws_secret_access_key = {}", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"),
        ("  password: {}\n  user: me", "swordfish"),
        ("mysql --password={} db", "hunter2!"),
        ("<password>{}</password>", "swordfish"),
        ("Server=db;Password={};Port=1", "p4ss.word"),
        ("https://host/a?api_key={}&page=2", RANDOM),
        ("postgres://admin:{}@db.internal:5432/app", "p@ss/w.o-rd"),
        ("redis://:{}@cache", "swordfish"),
        ("postgres://me@server:{}@host", "S3cr3tPw9"),
        *(("DB_PASSWORD={}\n", v) for v in ("Xk9m<P2vL8q", "ab3d&Fg=h7Kq9z", "Xk9(mP2$vL8qR")),
        *(('PASSWORD = "{}"', v) for v in ("%sK9q2mZ8vL4", "{x9}Kq2mZ8vL4")),
        *((f'{name} = "{{}}"', RANDOM) for name in ("KEY", "PASS", "dbPass", "authKey")),
        ("DB_PASSWORD_PROD={}", "Summer2024!"),
        ("DD_APP_KEY={}", "9fceb02d0ae598e95dc970b74767f19372d61af8"),
        ("define('DB_PASSWORD', '{}');", RANDOM),
        ('os.getenv("API_KEY", "{}")', RANDOM),
        ('var password string = "{}"', "swordfish"),
        ('char password[] = "{}";', "swordfish"),
        ("mysql --password {} db", "hunter22"),
        ("refresh with 1//{}", "0" + RANDOM),
        ("bot 123456789:{}", "AA" + RANDOM),
        ("mysql -uroot -p{} app", "S3cretPw9"),
        ("curl -s -u admin:{} host", "swordfish"),
        ("ENV DB_PASSWORD {}", RANDOM),
        ("CREATE USER a WITH PASSWORD '{}';", "hunter22"),
        ("The staging password is {}.", "hunter22"),
        ("- name: DB_PASSWORD\n  value: {}\n", "swordfish"),
        ("password: >-\n  {}\n", RANDOM),
        ("password: {}\n", "SwordFish"),
        ("login(password={})", "12345678"),
        ("curl -H 'Authorization: Bearer {}'", RANDOM),
        ("Authorization: Basic {}", "dXNlcjpwYXNzd29yZA=="),
        ("https://hooks.slack.com/services/{}", "T000/B000/" + RANDOM),
    ],
)
def test_a_value_is_masked_by_its_context(form, secret):
    assert redact(form.format(secret)) == form.format(MASK)


@pytest.mark.parametrize(
    "block",
    [
        f"{BEGIN}\n{BASE64}\n{BASE64}\nAbC=\n{END}",
        f"{BEGIN}\r\nProc-Type: 4,ENCRYPTED\r\nDEK-Info: AES-128-CBC,0A\r\n\r\n{BASE64}\r\n{END}",
        f"{BEGIN}\\n{BASE64}\\nAbC=\\n{END}",
        f'{BEGIN}\\n" +\n    "{BASE64}\\n" +\n    "{END}',
        f"{BEGIN}\n{BASE64}\n{BASE64}",
        f"{BEGIN}\nAbCdEf1\n{END}",
        f"{BEGIN}\n     2\t{BASE64}\n     3\tAbC=\n     4\t{END}",
        f"{BEGIN}\nk.txt:{BASE64}\nk.txt:{BASE64}",
        f"{BEGIN}\\n{BASE64[:30]}\\/{BASE64[30:]}\\n{END}",
    ],
)
def test_a_pem_block_is_masked_and_lines_keep_their_numbers(block):
    assert (
        redact(f"a\n{block}\nlast line") == f"a\n{MASK}{chr(10) * block.count(chr(10))}\nlast line"
    )


@pytest.mark.parametrize(
    "text",
    [
        "Fixed in 9fceb02d0ae598e95dc970b74767f19372d61af8.",
        "request 123e4567-e89b-12d3-a456-426614174000",
        'cache_key = "123e4567-e89b-12d3-a456-426614174000"',
        'password = request.form["password"]',
        "def login(password: str, token: Token | None = None):",
        "connect(password=password, api_key=self.api_key)",
        "  password: string;\n  secret: Buffer\n  password: str\n",
        'API_KEY = os.environ["API_KEY"]',
        'password: "${DB_PASSWORD}"',
        "DB_PASSWORD=$PASSWORD",
        "login(password=pw1); password = self.password1; api_key = cfg.openai_v1",
        "private_key: Ed25519PrivateKey\n$password = $row->pw;\nsecret_key: *const u8",
        'get("?api_key="+key+"&q=") docker://node:18@sha256:abc',
        'fields = ("password", "password1")\n--- PASS: case12',
        'token_type = "bearer"; max_tokens = 4096; tokenizer = "porter"',
        'PASSWORD_FIELD = "password"',
        'if password == "": getpass("Password: ") or fail("no")',
        "pip install sk-learn-extensions-for-everyone task-runner-0123456789abcdefghij",
        "http://localhost:8000/users/@me and git@host:org/repo.git",
        f'if line == "{BEGIN}":\n    start()\nif line == "{END}":',
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert redact(text) == text


def test_adjacent_string_literals_are_one_secret():
    assert redact('SECRET_KEY = (\n  "abc"\n  "def"\n)') == f'SECRET_KEY = (\n  "{MASK}\n"\n)'


def test_the_home_folder_becomes_a_tilde(home):
    text = f"{home}/a.txt file://{home} {home}2/b /mnt{home}/c"
    assert redact(text) == f"~/a.txt file://~ {home}2/b /mnt{home}/c"


PIECES = [KEY, BEGIN, END, BASE64, "password", "=", ": ", '"', "\n", " ", "://", "@", "é", "\ud800"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=25))
def test_any_text_keeps_its_lines_and_loses_its_key(pieces):
    text = "".join([*pieces, " ", KEY])
    redacted = redact(text)
    assert redacted.count("\n") == text.count("\n")
    assert not redacted.endswith(KEY[-8:])


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "eyJ",
        "sk-",
        "password=",
        'secret="',
        "://a:",
        "key ",
        "token:",
        BEGIN,
        f"Comment: {BEGIN}\n",
        "curl ",
        "bearer ",
    ],
)
def test_half_a_megabyte_of_near_misses_finishes(unit):
    # Quadratic matching would take minutes here.
    assert redact(unit * (500_000 // len(unit)) + "\nend").endswith("\nend")
