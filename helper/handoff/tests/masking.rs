//! What is masked and what is not. Every secret is made up, and tokens are put together at run time.

use std::time::{Duration, Instant};

use handoff::mask::{Secrets, secrets};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

const ALPHANUMERIC: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

fn draw(alphabet: &str, length: usize) -> String {
    let mut state = length as u64;
    let next = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        char::from(alphabet.as_bytes()[(state >> 33) as usize % alphabet.len()])
    };
    (0..length).map(next).collect()
}

fn random(length: usize) -> String {
    draw(ALPHANUMERIC, length)
}

fn hex(length: usize) -> String {
    draw("0123456789abcdef", length)
}

fn tokens() -> Vec<String> {
    let upper = |length| random(length).to_uppercase();
    let pem = |edge| format!("-----{edge} OPENSSH PRIVATE KEY-----");
    let tokens = [
        ("sk-proj-", random(80)),
        ("gsk_", random(52)),
        ("xai-", random(80)),
        ("hf_", random(34)),
        ("nvapi-", random(64)),
        ("ghs_", random(36)),
        ("github_pat_", format!("{}_{}", random(22), random(59))),
        ("glrt-", random(20)),
        ("npm_", random(36)),
        ("pypi-Ag", random(90)),
        ("dckr_pat_", random(27)),
        ("ATATT3", random(120)),
        ("AKIA", upper(16)),
        ("AIza", random(35)),
        ("ya29.", format!("a0{}-{}", random(60), random(30))),
        ("1//0", random(70)),
        ("GOCSPX-", random(28)),
        ("abc8Q~", random(34)),
        ("dop_v1_", hex(64)),
        ("dapi", hex(32)),
        ("shpat_", hex(32)),
        ("hvs.", random(90)),
        ("dp.st.", format!("dev.{}", random(43))),
        ("tskey-", format!("auth-{}-{}", random(12), random(30))),
        ("sntrys_", random(90)),
        ("rk_live_", random(24)),
        ("whsec_", random(32)),
        ("xoxb-", format!("1234567890-{}", random(24))),
        ("SG.", format!("{}.{}", random(22), random(43))),
        ("SK", hex(32)),
        ("1234567890:AA", random(33)),
        ("M", format!("{}.{}.{}", random(25), random(6), random(38))),
        ("lin_api_", random(40)),
        ("AGE-SECRET-KEY-1", upper(58)),
        ("eyJ", format!("{}.eyJ{}.{}", random(20), random(50), random(43))),
        ("newvendor_", random(40)),
        ("", random(40)),
        ("", format!("{}\n{}\n{}", pem("BEGIN"), random(70), pem("END"))),
        ("", format!("{}\n{}=\n{}", random(70), random(15), pem("END"))),
    ];
    tokens.into_iter().map(|(prefix, rest)| format!("{prefix}{rest}")).collect()
}

/// Texts with `§` where the secret stands, and the secret.
#[expect(clippy::too_many_lines, reason = "a table")]
fn placed() -> Vec<(&'static str, String)> {
    let words = [
        "DB_PASS=\"§\"",
        "export SMTP_PASS='§'",
        "PGPASSWORD=§ psql -h db",
        "+MYSQL_PWD=§\n+PORT=80",
        "JWT_SECRET_PROD=§",
        "GITHUB_TOKEN=§",
        "ENV ADMIN_PASSWORD §",
        "${DB_PASSWORD:-§}",
        "db:\n  password: §\n  port: 5432",
        "[client]\npassword = §\n",
        "spring.datasource.password=§",
        "- name: DB_PASSWORD\n  value: \"§\"",
        "client_secret: >-\n  §\n",
        r#"{"dbPassword": "§", "port": 80}"#,
        "'password' => '§',",
        "config[\"api_key\"] = \"§\"",
        "const API_KEY: &str = \"§\";",
        "secret := `§`",
        "SECRET_KEY = b'§'",
        "<password>§</password>",
        "<password><![CDATA[§]]></password>",
        r#"<add key="ApiKey" value="§" />"#,
        "Server=db;User Id=sa;Password=§;Encrypt=true",
        "mongodb+srv://app:§@cluster.example.com/db",
        "redis://:§@cache:6379",
        "app:§@tcp(db:3306)/shop",
        "https://example.com/v1?access_token=§&page=2",
        "deploy --password § --verbose",
        "deploy --client-secret=§",
        "java -Ddb.password=§ -jar app.jar",
        "curl -s -u admin:§ https://example.com",
        "curl https://example.com \\\n  --user 'admin:§'",
        "mysql -u root -p§ shop",
        "sshpass -p '§' ssh -p 22 box",
        "docker login -u ana -p § example.com",
        "redis-cli -h cache -a § ping",
        "openssl pkcs12 -passin pass:§",
        "machine example.com\n  login ana\n  password §",
        "db.example.com:5432:shop:app:§",
        "//npm.example.com/:_authToken=§",
        "CREATE USER app IDENTIFIED BY '§';",
        "ALTER ROLE app WITH PASSWORD '§';",
        "Authorization: Bearer §",
        "\x1b[36mDB_\x1b[1;31mPASS\x1b[m\x1b[KWORD=\x1b[32m§\x1b[0m",
    ];
    let mixed = [
        "define('DB_PASSWORD', '§');",
        "the password is §.",
        "**Password:** `§`",
        "requirepass §",
        "login(user, password=\"§\")",
        "client.setPassword(\"§\")",
        "password: §",
        "token = \"§\"",
    ];
    let generated = [
        "aws configure set aws_secret_access_key §",
        "DefaultEndpointsProtocol=https;AccountKey=§;EndpointSuffix=example.com",
        "https://example.com/blob?sv=2024&sig=§",
        "https://§@example.com/repo.git",
        "https://hooks.slack.com/services/§",
        "https://discord.com/api/webhooks/1234/§",
        "curl -H 'X-Api-Key: §' example.com",
        "PRIVATE-TOKEN: §",
        "Authorization: Basic §",
        "Authorization: §",
        "Cookie: theme=dark; id=§; lang=en",
        "Set-Cookie: remember=§; Path=/; HttpOnly",
        r#"{"auths": {"example.com": {"auth": "§"}}}"#,
        "client-key-data: §",
        "DATADOG_KEY=§",
    ];
    let odd = [
        ("HEROKU_API_KEY=§", "3f2b8c1e-9d4a-4e6f-b7a2-5c8d1e0f9a3b"),
        ("DB_PASS=\"§\"", r#"two \"quoted\" words"#),
        ("DB_PASS=§", "pässwört&x;y#1"),
        ("postgres://app:§@db/x", "p@ss:w0rd"),
        ("passphrase: '§'", "correct horse battery staple"),
        ("DB_PASSWORD=§", "mysecretpassword"),
        ("DB_PASSWORD=§", "john.smith"),
        ("DB_PASS=§", "a8(Kd]2;x!"),
        ("DB_PASS=\"§\"", "monkey-business"),
        ("  POSTGRES_PASSWORD: §", "MyPassword"),
        ("config.yml:3:  password: §", "swordfish"),
        ("host=db password=§ sslmode=require", "swordfish"),
        ("get(url, auth=(\"ana\", \"§\"))", "swordfish"),
        ("My API key is §", &hex(32)),
        ("GOOGLE_KEY=§", &random(700)),
    ];
    let with = |texts: &[&'static str], secret: &str| texts.iter().map(|&text| (text, secret.to_owned())).collect();
    let groups: [Vec<_>; 6] = [
        with(&words, "correcthorsebattery"),
        with(&words, &random(21)),
        with(&mixed, "Tr0ub4dor!3"),
        with(&generated, &random(27)),
        with(&generated, &hex(32)),
        odd.iter().map(|&(text, secret)| (text, secret.to_owned())).collect(),
    ];
    groups.concat()
}

const ORDINARY: &[&str] = &[
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "index 83db48f..bf269f4 100644",
    "checksum = \"5c6cb57a04249c6480766f7f7cef5467412af1490f8d1e243141daddada3264f\"",
    "\"integrity\": \"sha512-Xq3Lw9vT0b7RkZp2Hc5NfYd8Ju1MaGe4Si6oVtB+r0KxWn7yCz2Ql9PjEh5UgD3mAs8Ff1Ib4Ow6Td0Rv/Yk2w==\"",
    "example.com/mod v1.2.0 h1:Zk3Lw9vT0b7RkZp2Hc5NfYd8Ju1MaGe4Si6oVtBr0Kx=",
    "SHA256:Zk3Lw9vT0b7RkZp2Hc5NfYd8Ju1MaGe4Si6oVtBr0Kx",
    "image: app@sha256:5c6cb57a04249c6480766f7f7cef5467412af1490f8d1e243141daddada3264f",
    "3f2b8c1e-9d4a-4e6f-b7a2-5c8d1e0f9a3b",
    "\"session_id\": \"3f2b8c1e-9d4a-4e6f-b7a2-5c8d1e0f9a3b\"",
    "\"key\": \"3f2b8c1e-9d4a-4e6f-b7a2-5c8d1e0f9a3b\"",
    "cache_key: 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "toolu_01Xq3Lw9vT0b7RkZp2Hc5NfY",
    "password = request.form[\"password\"]",
    "password = getpass()",
    "self.password = password",
    "connect(user=user, password=password)",
    "const apiKey = process.env.API_KEY;",
    "SECRET_KEY = os.environ[\"SECRET_KEY\"]",
    "let secret = base64::decode(input)?;",
    "let token = tokens[0];",
    "token: string",
    "secret: x25519_dalek::EphemeralSecret,",
    "colon_token: <Token![:]>::default(),",
    "const prevKey = this.#keys.get(key)",
    "app.config.update(SECRET_KEY=os.getenv(\"KEY\"))",
    "ACCESS_TOKEN = \"access_token\"",
    "http://localhost:3000?to=ana@example.com",
    "password: string",
    "password: Option<String>,",
    "private_key: Ed25519PrivateKey,",
    "secret: [u8; 32],",
    "Token::Ident2(name) => name,",
    "if password == confirmation {",
    "url = \"https://example.com/?token=\" + token + \"&page=2\"",
    "input(\"Password: \")",
    "\"password\": \"Enter your password\"",
    "token = \"identifier\"",
    "${DB_PASS}",
    "DB_PASS=${DB_PASS}",
    "DB_PASS=\"$DB_PASS\"",
    "TOKEN=$(cat token.txt)",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    "password: \"{{ vault_password }}\"",
    "API_KEY=<your key>",
    "API_KEY=your_api_key_here",
    "PASSWORD=********",
    "PASSWORD=\nPORT=8080",
    "postgres://app:${DB_PASS}@db/x",
    "Authorization: Bearer $TOKEN",
    "Use bearer authentication here.",
    "max_tokens=4096",
    "MAX_TOKENS=128000",
    "\"input_tokens\": 123456",
    "--- PASS: TestFoo (0.00s)",
    "PASS src/utf8/parse2.test.ts",
    "PWD=/home/ana/project2",
    "PASSWORD_FILE=/run/secrets/db",
    "private_key: ~/.ssh/id_ed25519",
    "ssl_key = \"certs/server2.key\"",
    "src/auth/token.rs:120:15: warning",
    "\"jsonwebtoken\": \"^9.0.2\"",
    "credentials: 'include'",
    "npm_config_registry_timeout_seconds",
    "mkdir -p build && ssh -p 2222 box",
    "docker run -u 1000:1000 -p 8080:80 mysql",
    "mysql -u root -p shop",
    "docker login --password-stdin example.com",
    "git@github.com:ana/repo.git",
    "The password is stored in the keychain.",
    "\x1b[32mok\x1b[0m C:\\new\\table.txt",
];

/// `text` as it stands, as a tool's input, and as JSON inside a tool's input.
fn layers(text: &str) -> [String; 3] {
    let wrap = |text: &str| json!({"content": format!("start\n{text}\nend")}).to_string();
    [text.to_owned(), wrap(text), wrap(&wrap(text))]
}

/// Asserts that each first text is masked to the second, in each layer.
fn check(cases: impl IntoIterator<Item = (String, String)>) {
    let pairs = cases.into_iter().flat_map(|(text, expected)| layers(&text).into_iter().zip(layers(&expected)));
    let wrong = pairs.filter(|(text, expected)| secrets(text) != *expected || secrets(expected) != *expected);
    let wrong: Vec<_> = wrong.map(|(text, _)| format!("{text:?} became {:?}", secrets(&text))).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn tokens_are_masked_by_their_shape() {
    for text in ["§", "use §.", "(§)", "got \x1b[32m§\x1b[0m", "echo '\\033[1m§'", "→§←"] {
        check(tokens().iter().map(|token| (text.replace('§', token), text.replace('§', "[masked]"))));
    }
}

#[test]
fn a_colour_code_parts_a_token_from_the_word_before() {
    for token in tokens() {
        for text in layers(&format!("got\x1b[32m{token}")) {
            assert!(!secrets(&text).contains(&token[token.len() - 16..]), "{text}");
        }
    }
}

#[test]
fn a_token_is_masked_whole_when_a_search_colours_its_prefix() {
    check([(format!("\x1b[31mghp_\x1b[m{}", random(24)), "\x1b[31m[masked]".to_owned())]);
}

#[test]
fn secrets_are_masked_by_their_name_or_place() {
    check(placed().iter().map(|(text, secret)| (text.replace('§', secret), text.replace('§', "[masked]"))));
}

#[test]
fn hashes_code_and_placeholders_are_left_alone() {
    check(ORDINARY.iter().map(|&text| (text.to_owned(), text.to_owned())));
}

#[test]
fn repeated_near_misses_take_linear_time() {
    let key = format!("-eyJ-AKIA{}", "A".repeat(16));
    let pieces = ["token=", "key=a.b(", "pw=\"", "pw:'$a", "\\", "\x1b[", "://a:", "curl -u ", "cookie:a=", "a", &key];
    for piece in pieces {
        let time = |bytes: usize| {
            let text = piece.repeat(bytes / piece.len());
            let start = Instant::now();
            secrets(&text);
            start.elapsed()
        };
        let short = time(10_000);
        let long = time(160_000);
        assert!(long < short * 64 + Duration::from_millis(500), "{piece:?}: {short:?}, then {long:?}");
    }
}

#[test]
fn a_placeholder_hides_all_that_a_mask_does_and_is_its_chats_own() {
    let one = Secrets::new("one");
    let other = Secrets::new("other");
    for (text, secret) in placed().into_iter().map(|(text, secret)| (text.replace('§', &secret), secret)) {
        assert!(!one.hide(&text).contains(&secret) || secrets(&text).contains(&secret), "{text}");
        assert_eq!(one.hide(&text), one.hide(&text));
    }
    assert_ne!(one.hide("password: hunter2"), other.hide("password: hunter2"));
}

#[test]
fn a_key_that_was_read_with_line_numbers_is_written_back_without_them() {
    let lines =
        ["-----BEGIN RSA PRIVATE KEY-----".into(), random(64), random(30), "-----END RSA PRIVATE KEY-----".into()];
    let listing: String = lines.iter().enumerate().map(|(at, line)| format!("{:>6}\t{line}\n", at + 1)).collect();
    let known = Secrets::new("salt");
    let hidden = known.hide(&listing);
    assert!(!hidden.contains(&lines[1]) && !hidden.contains(&lines[2]));
    let copied: Vec<_> = hidden.lines().map(|line| line.split_once('\t').expect("a line number").1).collect();
    assert_eq!(known.reveal(&copied.join("\n")), lines.join("\n"));
}

/// Secrets, ordinary text and stray signs, cut anywhere and run together.
fn jumble() -> impl Strategy<Value = String> {
    let placed = placed().into_iter().map(|(text, secret)| text.replace('§', &secret));
    let texts: Vec<_> = placed.chain(tokens()).chain(ORDINARY.iter().map(|&text| text.to_owned())).collect();
    let cut = (prop::sample::select(texts), 0..8_usize, 0..80_usize)
        .prop_map(|(text, skip, take)| text.chars().skip(skip).take(take).collect::<String>());
    let sign = prop::sample::select(&["\\", "\"", "'", "\n", " ", "=", "é", "\x1b[0m", "\\u0041", "[masked]"][..]);
    prop::collection::vec(prop_oneof![cut, sign.prop_map(str::to_owned), any::<String>()], 0..12)
        .prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn masking_settles_and_keeps_the_text_around(text in jumble()) {
        let masked = secrets(&format!("start {text}"));
        prop_assert!(masked.starts_with("start "));
        prop_assert_eq!(secrets(&masked), masked);
    }

    #[test]
    fn what_is_hidden_comes_back_byte_for_byte(text in jumble()) {
        let (text, known) = (text.replace('\x1b', ""), Secrets::new("salt"));
        prop_assert_eq!(known.reveal(&known.hide(&text)), text);
    }
}
