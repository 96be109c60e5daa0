//! How the advice follows commits, pulls and edits that are taken back, with no hook of Git's.

use testkit::{Expect, McpClient, World, json};

use super::{Caller, Server, become_developer, hostless};
use crate::HELPER;

const LATER: &str = "return 2";

/// Ana's machine, and Bo's with a clone of her repository. They share a server.
fn clones() -> (World, World, Server) {
    let ana = hostless();
    let bo = hostless();
    let server = Server::start(&ana, &[]);
    bo.sh(&format!("git remote add origin {:?} && git fetch -q && git checkout -qB main origin/main", ana.project));
    ana.sh(&server.join());
    bo.sh(&format!("{} --name bo", server.join()));
    (ana, bo, server)
}

/// What a chat that has been told nothing yet hears of `src/user.ts`.
fn news(caller: &Caller) -> String {
    Caller { chat: &format!("{:?}", std::time::Instant::now()), ..*caller }.check("src/user.ts", LATER)
}

/// Makes everything in the room older.
fn age(world: &World, hours: i64) {
    let file = world.sh("find ~/.local/state/nightshift -name '*.sqlite3'");
    let update = "UPDATE events SET at = at - ?1, body = json_set(body, '$.timestamp', at - ?1)";
    rusqlite::Connection::open(file.trim()).unwrap().execute(update, [hours * 3_600_000]).unwrap();
}

#[test]
fn a_change_that_has_been_pulled_is_no_longer_told() {
    let (world, other, _server) = clones();
    let ana = Caller::new(&world, "ana");
    let bo = Caller::new(&other, "bo");
    ana.edit("src/user.ts", "return 1", "return 10");
    // No hook sees this commit, and the pull puts it under one of Bo's in the same file.
    world.sh("git commit -qam ten");
    other.sh("echo '// The end.' >> src/user.ts && git commit -qam end");
    news(&bo).has("Their change is not in your files");
    other.sh("git pull -q --rebase");
    assert_eq!(news(&bo), "");
    other.sh("sed -i.old 's/return 10/return 11/' src/user.ts");
    assert_eq!(news(&bo), "");
    other.sh("git checkout -qf -b earlier origin/main^");
    news(&bo).has("PARALLEL EDIT");
}

#[test]
fn a_change_that_was_reformatted_is_known_by_its_commit() {
    let (world, other, _server) = clones();
    let ana = Caller::new(&world, "ana");
    let bo = Caller::new(&other, "bo");
    ana.edit("src/user.ts", "return 1", "return   10");
    world.sh("sed -i.old 's/   10/ 10;/' src/user.ts && git switch -qc side && git commit -qam ten");
    ana.hook("Stop", json!({}));
    news(&bo).has("PARALLEL EDIT").has("on branch \"side\"");
    other.sh("git pull -q origin side");
    assert_eq!(news(&bo), "");
}

#[test]
fn an_edit_that_is_taken_back_is_forgotten() {
    let (world, other, _server) = clones();
    let ana = Caller::new(&world, "ana");
    let bo = Caller::new(&other, "bo");
    let ways: [&dyn Fn() -> String; 4] = [
        &|| ana.run("git checkout -q src/user.ts"),
        &|| ana.edit("src/user.ts", "return 10", "return 1"),
        &|| world.sh("git stash -q") + &ana.prompt("Start again"),
        &|| ana.run("git switch -qc side && git commit -qam ten") + &ana.run("git reset -q --hard HEAD^"),
    ];
    for (number, take_back) in ways.into_iter().enumerate() {
        ana.edit("src/user.ts", "return 1", "return 10");
        news(&bo).has("must merge");
        take_back();
        assert_eq!(news(&bo), "", "way {number}");
    }

    ana.edit("src/user.ts", "return 1", "return 10");
    ana.run("git commit -qam ten");
    ana.edit("src/user.ts", "return 2", "return 20");
    ana.run("git restore src");
    news(&bo).has("touching load").lacks("same names");
}

#[test]
fn on_one_machine_the_reader_sees_what_the_user_took_back() {
    let world = hostless();
    world.sh("nightshift room join && git worktree add -q ../side");
    let ana = Caller::new(&world, "ana");
    let bo = Caller { folder: "../side", ..Caller::new(&world, "bo") };
    ana.edit("src/user.ts", "return 1", "return 10");
    news(&bo).has("must merge");
    world.sh("git checkout -q src/user.ts");
    assert_eq!(news(&bo), "");

    ana.edit("src/user.ts", "return 1", "return 10");
    Caller::new(&world, "cy").run("git checkout -q src/user.ts").has("\"ana\"");
    ana.check("src/user.ts", LATER).has("ACTIVE COLLISION] \"cy\"");
    assert_eq!(news(&bo), "");
}

#[test]
fn a_branch_is_remembered_for_a_week_or_until_it_is_merged() {
    let (world, mut other, _server) = clones();
    become_developer(&mut other, "bo");
    let ana = Caller::new(&world, "ana");
    let bo = Caller::new(&other, "bo");
    ana.edit("README.md", "one", "two");
    ana.run("git commit -qam two && git switch -qc retry");
    ana.edit("src/user.ts", "return 2", "return 20");
    ana.run("git commit -qam twenty");
    age(&world, 6 * 24);
    other.sh("nightshift room join --strict");
    bo.check("src/user.ts", LATER)
        .has("[Nightshift room: UNMERGED BRANCH] \"ana\" with Claude edited \"src/user.ts\" 6 days ago")
        .has("on branch \"retry\"")
        .has("the same names: \"save\"")
        .lacks("stopped");
    assert_eq!(bo.check("src/user.ts", LATER) + &bo.check("README.md", "one"), "");
    let mut tools = McpClient::start(&other, &[HELPER, "room", "mcp"]);
    tools.call("has_anyone_touched", json!({"path": "src/user.ts"})).unwrap().has("It is not merged");

    age(&world, 25);
    assert_eq!(news(&bo), "");
    age(&world, -25);
    other.sh("git fetch -q && git merge -q --squash origin/retry");
    assert_eq!(news(&bo), "");
    other.sh("git reset -q --hard");
    news(&bo).has("UNMERGED BRANCH");
    world.sh("git switch -q main && git merge -q retry");
    ana.prompt("Next");
    assert_eq!(news(&bo), "");
}

#[test]
fn the_git_hook_does_not_make_a_committed_edit_look_taken_back() {
    let world = hostless();
    world.sh("nightshift room join --git-hook");
    let ana = Caller::new(&world, "ana");
    ana.edit("src/user.ts", "return 1", "return 10");
    ana.run("git commit -qam ten");
    news(&Caller::new(&world, "bo")).has("ACTIVE COLLISION] \"ana\" with Claude");
}

#[test]
fn of_an_ignored_file_no_checksum_is_sent() {
    let world = hostless();
    world.sh("nightshift room join && echo .env > .gitignore && echo KEY=1 > .env");
    let ana = Caller::new(&world, "ana");
    let stored = || world.sh("cat ~/.local/state/nightshift/rooms/*/room.sqlite3*");
    ana.edit(".env", "1", "2");
    ana.prompt("Go on");
    Caller::new(&world, "bo").check(".env", "2").has("ACTIVE COLLISION");
    stored().lacks("\"marks\"");
    ana.edit("README.md", "one", "two");
    stored().has("\"marks\"");
}

#[test]
fn the_end_of_a_turn_tells_each_open_collision_once() {
    let (world, other, _server) = clones();
    let ana = Caller::new(&world, "ana");
    let bo = Caller::new(&other, "bo");
    bo.edit("README.md", "one", "two");
    bo.hook("SessionEnd", json!({}));
    let bo = Caller { chat: "next", ..bo };
    bo.edit("README.md", "two", "three");
    ana.edit("src/user.ts", "return 1", "return 10");
    assert_eq!(bo.hook("Stop", json!({})), "");

    bo.edit("src/user.ts", "return 2", "return 20");
    ana.hook("Stop", json!({}))
        .has("{\"systemMessage\":\"[Nightshift room: OVERLAP]")
        .has("src/user.ts")
        .lacks("block");
    ana.edit("src/user.ts", "return 10", "return 11");
    assert_eq!(ana.hook("Stop", json!({})), "");
    world.sh("git commit -qam eleven");
    other.sh("git pull -q --rebase --autostash");
    assert_eq!(bo.hook("Stop", json!({})), "");
}
