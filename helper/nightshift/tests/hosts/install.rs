//! Each way to install, in a throwaway home outside the checkout, and what `nightshift doctor` says there.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};
use testkit::{Expect, Hosts, Options, Site, World, eventually, json, tool, workspace};

use crate::HELPER;

const PLUGIN: &str = ".local/share/nightshift/plugin";
const VOICE: &str = "libexec/nightshift-voice";

#[test]
fn install_upgrade_and_uninstall() {
    for hosts in [Hosts::pinned(), Hosts::oldest()] {
        let mut world = user(World::with(HELPER.as_ref(), Options { hosts, ..Options::default() }));
        let _devices = world.audio();
        let plugin = world.home.join(PLUGIN);
        failing(&world, HELPER, "doctor").has("not installed in Claude Code. Run `nightshift install`");
        passing(&world, HELPER, "install").has("sends to OpenAI").has("last 20 messages").has("enabled = false");
        files(&world, &plugin).has("hooks/register.ts").has(VOICE).lacks(".test.").lacks(".claude-plugin/types");
        sees_a_takeover(&world);

        // Another build with the same version number, which the user has also disabled.
        let older = world.root.join("older");
        fs::copy(HELPER, &older).unwrap();
        world.sh("echo >> ../older");
        passing(&world, &older, "install");
        failing(&world, HELPER, "doctor").has("another build").has("Run `nightshift install`");
        world.write(plugin.join("hooks/dropped.ts"), "");
        passing(&world, "claude", "plugin disable nightshift@nightshift");
        failing(&world, HELPER, "doctor").has("claude plugin enable nightshift@nightshift");
        passing(&world, HELPER, "install");
        files(&world, &plugin).lacks("dropped.ts");

        world.codex.forget();
        passing(&world, HELPER, "doctor").has("Codex is ready").has("signed in with ChatGPT").has("% of ");
        assert!(world.codex.requests().is_empty(), "doctor asked a model");
        sees_a_takeover(&world);

        world.settings("strip = false\n");
        passing(&world, plugin.join("libexec/nightshift"), "uninstall").has("is removed").has("config.toml");
        passing(&world, HELPER, "uninstall").has("not installed");
        passing(&world, "claude", "plugin list --json").lacks("nightshift");
        assert!(!plugin.exists());
        assert!(world.home.join(".config/nightshift/config.toml").exists());
        assert!(world.home.join(".local/state/nightshift").exists());
    }
}

#[test]
fn codex_gets_the_plugin_and_loses_it_again() {
    for hosts in [Hosts::pinned(), Hosts::oldest()] {
        let mut world = user(World::with(HELPER.as_ref(), Options { hosts, ..Options::default() }));
        failing(&world, HELPER, "install --codex").has("codex features enable plugins");
        assert!(!world.home.join(PLUGIN).exists());
        world.enable_codex_plugins();
        passing(&world, HELPER, "install --codex").has("Codex has the OpenClaw tools");
        passing(&world, "claude", "plugin list --json").has("nightshift@nightshift");
        passing(&world, "codex", "exec Hello");
        world.codex.saw().has("nightshift:talkto");

        // An upgrade reaches Codex's copy without the flag.
        let copy = world.home.join(".codex/plugins/cache/nightshift/nightshift").join(env!("CARGO_PKG_VERSION"));
        stand_in(&world, &copy.join("libexec/nightshift"));
        starts_the_server(&mut world);
        passing(&world, HELPER, "install");
        passing(&world, "sh", &format!("{}/libexec/launch --version", copy.display())).has(env!("CARGO_PKG_VERSION"));

        passing(&world, HELPER, "uninstall").has("and Codex");
        world.codex_config().lacks("nightshift");
        assert!(!copy.exists());
    }
}

#[test]
fn a_clone_is_a_codex_plugin() {
    let mut world = user(crate::world());
    world.enable_codex_plugins();
    copy_checkout(&world.root.join("clone"));
    passing(&world, "codex", "plugin marketplace add ../clone");
    passing(&world, "codex", "plugin add nightshift@nightshift");
    failing(&world, "sh", "../clone/libexec/launch").has("cargo install");
    for helper in [world.home.join(".cargo/bin/nightshift"), world.root.join("tools/nightshift")] {
        stand_in(&world, &helper);
        starts_the_server(&mut world);
        fs::remove_file(helper).unwrap();
    }

    // The helper replaces that marketplace, though its folder is gone.
    fs::remove_dir_all(world.root.join("clone")).unwrap();
    passing(&world, HELPER, "install --codex");
    world.codex_config().has(PLUGIN).lacks("/clone");
}

/// A helper that records how it was started.
fn stand_in(world: &World, path: &Path) {
    world.write(path, "#!/bin/sh\n{ env; echo \"arguments: $*\"; } > ~/starting && mv ~/starting ~/started\n");
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[track_caller]
fn starts_the_server(world: &mut World) {
    let names = ["OPENCLAW_BRIDGE_CONFIG", "OPENCLAW_BRIDGE_DATA", "XDG_STATE_HOME", "SSH_AUTH_SOCK"];
    let values = names.map(|name| (name.to_owned(), world.root.join(name).display().to_string()));
    world.env.extend(values.clone());
    world.codex.script(json!([{"wait": 1, "text": "Hello."}]));
    passing(world, "codex", "exec Hello");
    let started = world.sh("cat ~/started && rm ~/started");
    started.has("arguments: openclaw serve");
    for (name, value) in values {
        started.has(format!("{name}={value}"));
    }
}

#[test]
fn the_voice_program_is_built_when_talk_is_first_wanted() {
    let world = user(crate::world());
    let alone = world.root.join("alone");
    fs::copy(HELPER, &alone).unwrap();
    passing(&world, &alone, "install").has("built at your first /nightshift talk");
    passing(&world, &alone, "doctor").has("ok    Audio").lacks("warn");

    let mut chat = world.bare_chat(&[]);
    let mut build = |expected: &str| {
        chat.say("/nightshift talk").has("is being built");
        chat.wait_for(expected);
    };
    if cfg!(target_os = "linux") {
        tool(&world, "pkg-config", "false");
        build("libasound2-dev");
    }
    tool(&world, "pkg-config", "true");
    build("no linker");
    world.write("built", format!("#!/bin/sh\necho \"stand-in {}\"\n", env!("CARGO_PKG_VERSION")));
    let deliver =
        format!("mkdir \"$6/bin\" \"$8\" && install '{}/built' \"$6/bin/nightshift-voice\"", world.project.display());
    tool(&world, "cargo", &format!("[ $2 = --locked ] && [ -f \"$4/Cargo.toml\" ] && {deliver}"));
    build("Talk is ready");
    world.sh("ls ~/.local/share/nightshift/voice/*").lacks("target");
    passing(&world, &alone, "doctor").has("ok    Audio           stand-in");
    passing(&world, &alone, "install --no-voice").has("is included");
    passing(&world, &alone, "uninstall");
    assert!(!world.home.join(".local/share/nightshift").exists());

    tool(&world, "nightshift-voice", "echo 'libasound.so.2: cannot open shared object file' >&2; exit 127");
    passing(&world, &alone, "install").has("needs the ALSA library");
    passing(&world, &alone, "doctor").has("warn  Audio").has("Install libasound2");
}

#[test]
fn the_archive_installs_without_rust() {
    let world = user(crate::world());
    let (archive, _) = pack(&world);
    let name = archive.trim_end_matches(".tar.gz");
    assert!(run(world.command("tar").args(["-xzf", &archive]).current_dir(&world.root), 60).0);

    let unpacked = world.root.join(name);
    let plugin = world.home.join(PLUGIN);
    passing(&world, unpacked.join("libexec/nightshift"), "install").has(format!("{PLUGIN}/libexec/nightshift doctor"));
    world.sh(&format!("cd ../{name} && rm LICENSE NOTICE && rm -f README.md"));
    assert_eq!(files(&world, &unpacked), files(&world, &plugin));
    files(&world, &plugin).has(VOICE);
    fs::remove_dir_all(unpacked).unwrap();
    sees_a_takeover(&world);
}

#[test]
#[ignore = "slow: runs under --full"]
fn cargo_installs_from_a_git_url() {
    let world = user(crate::alone());
    // Here Cargo reuses the dependencies that it built last time.
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("install-from-git");
    let sources = kept.join("sources");
    let _ = fs::remove_dir_all(&sources);
    let repository = sources.join("nightshift");
    copy_checkout(&repository);
    let mut commit = world.command("sh");
    commit.args([
        "-c",
        "git init -qb main && git add . && git -c user.name=T -c user.email=t@example.com commit -qm all",
    ]);
    assert!(run(commit.current_dir(&repository), 60).0);
    // It would also reuse our own crates as another commit had them.
    let is_ours =
        |built: &str| built.rsplit_once('-').is_some_and(|(name, _)| workspace().join("helper").join(name).is_dir());
    for built in fs::read_dir(kept.join("target/debug/.fingerprint")).into_iter().flatten().flatten() {
        if is_ours(&built.file_name().to_string_lossy()) {
            fs::remove_dir_all(built.path()).unwrap();
        }
    }

    let mut install = cargo();
    // Not `--offline`, under which Cargo refuses even a `file://` URL.
    install.args(["install", "--debug", "--locked", "nightshift", "--git"]);
    install.arg(format!("file://{}", repository.display()));
    install.arg("--root").arg(world.home.join(".cargo")).arg("--target-dir").arg(kept.join("target"));
    let (succeeded, printed) = run(&mut install, 1_800);
    assert!(succeeded, "{printed}");
    passing(&world, world.home.join(".cargo/bin/nightshift"), "install");
    sees_a_takeover(&world);
}

#[test]
fn from_the_marketplace_the_helper_is_fetched_and_checked_and_takes_over_without_a_restart() {
    let (name, bytes) = pack(&user(crate::world()));
    // The oldest host takes a button's key only once the band has the focus.
    for (hosts, keys) in [(Hosts::pinned(), &["1"][..]), (Hosts::oldest(), &["C-x", "Tab", "1"])] {
        let world = user(World::with(HELPER.as_ref(), Options { hosts, ..Options::default() }));
        let site = Site::start(bytes.clone());
        let release = |sum: &str| format!("{}/v\r\n{sum}  {name}\r\n", site.url());
        copy_checkout(&world.root.join("clone"));
        world.write("../clone/libexec/release.txt", release(&"0".repeat(64)));
        add_from_marketplace(&world);
        let helpers =
            || world.sh("find ~ ../clone -name 'obtaining.*' -o -path '*/libexec/nightshift' -o -lname '*nightshift'");

        let terminal = world.bare_terminal(80, &[]);
        terminal.wait_for_all(&["has no helper yet", "OpenAI", "1 Allow"]);
        assert!(site.visits().is_empty(), "it was fetched unasked");
        terminal.keys(keys);
        terminal.wait_for("No helper was installed").has("checksum");
        assert_eq!(helpers(), "");

        for file in world.sh("find ~ ../clone -name release.txt").lines() {
            world.write(file, release(&format!("{:x}", Sha256::digest(&bytes))));
        }
        terminal.type_line("/nightshift allow");
        terminal.wait_for_all(&["Nightshift is ready", "5h 88%"]);
        assert_eq!(site.visits(), [0, 1].map(|_| format!("/v/{name}")));
        world.claude.exhaust(3_600, "five_hour");
        world.codex.script(json!([{"text": "Codex has the shift."}]));
        terminal.type_line("Carry on with the parser");
        terminal.wait_for("Codex has the shift.");
        terminal.close();

        let command = world.home.join(".local/bin/nightshift");
        world.sh("PATH=~/.local/bin:$PATH nightshift doctor").has("ok    Plugin");
        passing(&world, &command, "uninstall");
        assert_eq!(command.is_symlink(), command.exists(), "a dead link is left");
    }
}

#[test]
fn from_the_marketplace_with_no_release_the_helper_is_built() {
    let world = user(crate::world());
    copy_checkout(&world.root.join("clone"));
    world.sh("rm -f ../clone/libexec/release.txt; mkdir -p ~/.local/bin; echo mine > ~/.local/bin/nightshift");
    add_from_marketplace(&world);

    let mut chat = world.bare_chat(&[]);
    for reply in ["Claude works.", "Claude still works."] {
        world.claude.script(json!([{"text": reply}]));
        chat.say("Hello").has(reply);
    }
    let notices = chat.notices();
    assert_eq!(notices.iter().filter(|notice| notice.contains("built with Cargo")).count(), 1, "{notices:?}");
    chat.say("/nightshift deny").has("Nothing was installed");
    chat.say("/nightshift allow");
    chat.wait_for("The build failed");
    // The real Cargo has its own test, from a Git URL.
    tool(&world, "cargo", &format!("[ -f \"$6/Cargo.toml\" ] && mkdir \"$8/bin\" && cp '{HELPER}' \"$8/bin\""));
    chat.say("/nightshift allow");
    chat.wait_for("Nightshift is ready");
    chat.say("/nightshift").has("Codex on standby");
    chat.close();
    assert_eq!(world.sh("cat ~/.local/bin/nightshift"), "mine\n");
    sees_a_takeover(&world);

    // An install by the helper replaces the marketplace of the same name.
    passing(&world, HELPER, "install");
    passing(&world, "claude", "plugin marketplace list --json").has(PLUGIN).lacks("/clone");
    sees_a_takeover(&world);
}

fn add_from_marketplace(world: &World) {
    passing(world, "claude", "plugin marketplace add ../clone");
    passing(world, "claude", "plugin install nightshift@nightshift");
}

/// The name and the bytes of an archive with the helper under test.
fn pack(world: &World) -> (String, Vec<u8>) {
    let (succeeded, printed) =
        run(cargo().args(["xtask", "dist"]).env("NIGHTSHIFT_BIN", HELPER).env("NIGHTSHIFT_DIST", &world.root), 900);
    assert!(succeeded, "{printed}");
    let archive = Path::new(printed.lines().find(|line| line.starts_with('/') && line.ends_with(".tar.gz")).unwrap());
    (archive.file_name().unwrap().to_str().unwrap().to_owned(), fs::read(archive).unwrap())
}

#[test]
fn doctor_names_each_fix() {
    let mut world = user(crate::world());
    passing(&world, HELPER, "install");
    if cfg!(target_os = "linux") {
        passing(&world, HELPER, "doctor").has("warn  Audio").has("microphone").has("1 warning");
    }
    let _devices = world.audio();

    world.write(".nightshift.toml", "enabled = false\n");
    passing(&world, HELPER, "doctor").has("Switched off in this project").has("1 warning");

    world.write(".nightshift.toml", "mode = \"codex\"\n");
    world.settings("# mine\nmode = \"codx\"\n");
    world.sign_out();
    failing(&world, HELPER, "doctor")
        .has("config.toml, line 2")
        .has("Did you mean `codex`?")
        .has(".nightshift.toml, line 1")
        .has("Codex is signed out. Run `codex login`.")
        .has("3 failures");

    world.settings("codex = \"~/moved/codex\"\n");
    world.write(world.home.join(".codex/config.toml"), "model =\n");
    failing(&world, HELPER, "doctor")
        .has("moved/codex does not start")
        .has("Correct `codex` in")
        .has("Codex's settings in");

    world.settings("");
    keep_on_path(&mut world, &["claude"]);
    let report = failing(&world, HELPER, "doctor");
    report.has("Install Git");
    // A developer's own Codex in one of these would be found, rightly.
    let system = ["/usr/local", "/opt/homebrew", "/home/linuxbrew/.linuxbrew"];
    if !system.iter().any(|prefix| Path::new(prefix).join("bin/codex").exists()) {
        report.has("Codex is not installed. Install it with `npm install -g @openai/codex`");
    }
}

#[test]
fn doctor_fails_where_no_takeover_could_work() {
    let world = user(crate::world());
    passing(&world, HELPER, "install --no-voice");
    world.claude_settings(json!({"disableAllHooks": true}));
    world.configure_codex("mcp_servers.docs = { command = \"/no/such/server\", required = true }");
    failing(&world, HELPER, "doctor").has("`disableAllHooks`").has("docs").has("`required = true`").has("2 failures");

    // As on Ubuntu 24.04, where AppArmor keeps it from making a user namespace.
    let bwrap = "case $1 in --help) echo --argv0 --perms --as-pid-1 --ro-bind-fd;; *) echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1;; esac";
    tool(&world, "bwrap", bwrap);
    if cfg!(target_os = "linux") {
        failing(&world, HELPER, "doctor").has("FAIL  Sandbox").has("uid map").has("apparmor");
    }
    assert!(world.codex.requests().is_empty(), "doctor asked a model");
}

#[test]
fn with_read_only_settings_install_prints_entries_that_work() {
    let world = user(crate::world());
    let settle = |settings: &str| {
        world.write("../store/settings.json", settings);
        world.sh("chmod 444 ../store/settings.json; mkdir -p ~/.claude; ln -sf $PWD/../store/settings.json ~/.claude/");
    };
    settle("{}");
    let printed = failing(&world, HELPER, "install --no-voice");
    let entries = &printed[printed.has("is read-only").find('{').unwrap()..];
    assert_eq!(world.read("../store/settings.json"), "{}");

    world.sh("rm -f ../store/settings.json");
    settle(entries);
    passing(&world, HELPER, "install --no-voice");
    sees_a_takeover(&world);
    assert_eq!(world.read("../store/settings.json"), entries);
}

#[test]
fn hosts_off_the_path_are_found_without_node() {
    for folder in [".nvm/versions/node/v22.0.0/bin", ".local/bin"] {
        let mut world = user(crate::world());
        let _devices = world.audio();
        let folder = world.home.join(folder);
        let hosts = Hosts::pinned();
        fs::create_dir_all(&folder).unwrap();
        symlink(hosts.codex(), folder.join("codex")).unwrap();
        symlink(hosts.claude(), folder.join("claude")).unwrap();
        let path = keep_on_path(&mut world, &["sh", "bash", "env", "git"]);

        passing(&world, HELPER, "install");
        passing(&world, HELPER, "doctor").has("Codex is ready");
        symlink(hosts.claude(), path.join("claude")).unwrap();
        sees_a_takeover(&world);
    }
}

/// A world in which the plugin has to find its helper as a user's would.
fn user(mut world: World) -> World {
    world.env.remove("NIGHTSHIFT_BIN");
    // A Cargo in /usr/bin would really build the helper or the voice program.
    tool(&world, "cargo", "echo 'error: no linker' >&2; exit 101");
    world
}

#[track_caller]
fn sees_a_takeover(world: &World) {
    world.claude.exhaust(3_600, "five_hour");
    world.codex.script(json!([{"text": "Codex has the shift."}]));
    let mut chat = world.bare_chat(&[]);
    assert!(!chat.say("Carry on with the parser").has("Codex has the shift.").is_error);
    world.codex.saw().has("Carry on with the parser");
    chat.close();
}

/// Makes `PATH` one folder with only these programs, and returns it.
fn keep_on_path(world: &mut World, programs: &[&str]) -> PathBuf {
    let folder = world.root.join("path");
    fs::create_dir(&folder).unwrap();
    for name in programs {
        symlink(which::which_in(name, world.env.get("PATH"), "/").unwrap(), folder.join(name)).unwrap();
    }
    world.env.insert("PATH".into(), folder.display().to_string());
    folder
}

/// What a clone would hold if everything were committed now.
fn copy_checkout(to: &Path) {
    let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    let (succeeded, listed) = run(Command::new("git").args(list).current_dir(workspace()), 60);
    assert!(succeeded, "{listed}");
    for file in listed.split('\0').filter(|file| workspace().join(file).is_file()) {
        fs::create_dir_all(to.join(file).parent().unwrap()).unwrap();
        fs::copy(workspace().join(file), to.join(file)).unwrap();
    }
}

fn files(world: &World, folder: &Path) -> String {
    world.sh(&format!("cd '{}' && find . -type f | sort", folder.display()))
}

/// Cargo alone keeps the developer's environment, for its toolchain and its downloaded crates.
fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace());
    // Set for this test by Cargo. Build scripts that watch them would run again, and their crates be rebuilt.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|ours| name.to_string_lossy().starts_with(ours)) {
            cargo.env_remove(name);
        }
    }
    cargo
}

#[track_caller]
fn passing(world: &World, program: impl AsRef<OsStr>, args: &str) -> String {
    let (succeeded, printed) = run(world.command(program).args(args.split(' ')), 120);
    assert!(succeeded, "`{args}` failed:\n{printed}");
    printed
}

#[track_caller]
fn failing(world: &World, program: impl AsRef<OsStr>, args: &str) -> String {
    let (succeeded, printed) = run(world.command(program).args(args.split(' ')), 120);
    assert!(!succeeded, "`{args}` succeeded:\n{printed}");
    printed
}

/// Whether the command succeeded, and all that it printed.
#[track_caller]
fn run(command: &mut Command, seconds: u64) -> (bool, String) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let handle = || log.as_file().try_clone().unwrap();
    let mut child = command.stdin(Stdio::null()).stdout(handle()).stderr(handle()).spawn().unwrap();
    eventually(&format!("{:?} to end", command.get_program()), seconds, || child.try_wait().unwrap().is_some());
    (child.wait().unwrap().success(), fs::read_to_string(&log).unwrap())
}
