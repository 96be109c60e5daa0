//! The MCP tools, through the official client, and asking a teammate.

use testkit::{Expect, McpClient, World, json};

use super::{Caller, Server, become_developer, hostless, refused};
use crate::HELPER;

fn client(world: &mut World, developer: &str) -> McpClient {
    become_developer(world, developer);
    McpClient::start(world, &[HELPER, "room", "mcp"])
}

fn id(text: &str, prefix: &str) -> String {
    text[text.find(prefix).unwrap()..].split(['"', ',']).next().unwrap().to_owned()
}

#[test]
fn the_ten_tools_have_agentmashs_arguments() {
    let mut world = hostless();
    assert!(client(&mut world, "ana").tools().is_empty());
    world.sh("nightshift room join");
    let signature = |tool: &testkit::Value| {
        let mut arguments: Vec<_> = tool["inputSchema"]["properties"].as_object().unwrap().keys().cloned().collect();
        arguments.sort();
        format!("{}({})", tool["name"].as_str().unwrap(), arguments.join(" "))
    };
    assert_eq!(
        client(&mut world, "ana").tools().iter().map(signature).collect::<Vec<_>>(),
        [
            "who_is_working_on_what(include_self minutes)",
            "has_anyone_touched(include_self minutes path)",
            "list_contested_files(minutes)",
            "get_collisions(minutes)",
            "claim_work(paths symbols task ttl_minutes until_merged)",
            "release_claim(claim_id paths)",
            "list_claims(include_self)",
            "mark_resolved(file_path note outcome url)",
            "check_inbox()",
            "reply_to_teammate(message_id text)",
        ]
    );
}

#[test]
fn edits_can_be_looked_up_and_settled() {
    let mut world = hostless();
    let mut server = Server::start(&world, &[]);
    world.sh(&server.join());
    let mut cy = client(&mut world, "cy");
    cy.call("who_is_working_on_what", json!({})).unwrap().has("Nobody else");
    Caller::new(&world, "ana").edit("src/user.ts", "return 2", "return 20");
    Caller::new(&world, "bo").edit("src/user.ts", "return 20", "return 21");

    cy.call("who_is_working_on_what", json!({"minutes": 5}))
        .unwrap()
        .has("\"ana\" with Claude is active")
        .has("\"bo\"");
    cy.call("has_anyone_touched", json!({"path": world.project.join("src/user.ts")}))
        .unwrap()
        .has("\"ana\"")
        .has("touching save");
    cy.call("has_anyone_touched", json!({"path": "src"})).unwrap().has("\"ana\"").has("src/user.ts");
    cy.call("has_anyone_touched", json!({"path": "src/user"})).unwrap().has("Nobody else");
    cy.call("has_anyone_touched", json!({"path": "./README.md"})).unwrap().has("Nobody else");
    cy.call("has_anyone_touched", json!({"path": "../home"})).unwrap_err().has("within this repository");
    cy.call("list_contested_files", json!({})).unwrap().has("src/user.ts").has("the same names: \"save\"");
    cy.call("get_collisions", json!({})).unwrap().has("no open collision");
    cy.call("mark_resolved", json!({"file_path": "src/user.ts", "outcome": "fine"})).unwrap_err().has("no_conflict");
    cy.call("mark_resolved", json!({"file_path": "src/user.ts", "outcome": "merged"})).unwrap().has("Recorded");

    server.process.kill().unwrap();
    server.process.wait().unwrap();
    for tool in ["who_is_working_on_what", "list_contested_files", "get_collisions", "list_claims", "check_inbox"] {
        cy.call(tool, json!({})).unwrap_err().has("cannot be reached");
    }
}

#[test]
fn a_claim_warns_and_never_stops() {
    let mut world = hostless();
    world.sh("nightshift room join --strict");
    let mut ana = client(&mut world, "ana");
    let mut bo = client(&mut world, "bo");
    let made =
        ana.call("claim_work", json!({"task": "Rework users", "paths": ["src/"], "symbols": ["Store"]})).unwrap();
    made.has("for 2 h more").has("overlaps no other");
    ana.call("claim_work", json!({"task": "Rewrite it", "paths": ["README.md"], "ttl_minutes": 481}))
        .unwrap_err()
        .has("5 to 480");
    ana.call("claim_work", json!({"task": "Rewrite it", "paths": ["README.md"]})).unwrap();
    ana.call("list_claims", json!({})).unwrap().has("Nobody else");
    ana.call("list_claims", json!({"include_self": true})).unwrap().has("Rework users");
    bo.call("claim_work", json!({"task": "Split the store", "paths": ["lib"], "symbols": ["Store"]}))
        .unwrap()
        .has("overlaps these")
        .has("\"ana\"");

    bo.call("claim_work", json!({"task": "Tidy one", "paths": ["docs/a/b.md"]})).unwrap();
    ana.call("has_anyone_touched", json!({"path": "docs"})).unwrap().has("Tidy one");
    ana.call("has_anyone_touched", json!({"path": "doc"})).unwrap().has("Nobody else");

    let cy = Caller::new(&world, "cy");
    cy.check("src/user.ts", "1").has("CLAIMED").has("Rework users").lacks("stopped");
    assert_eq!(cy.check("src/user.ts", "1") + &cy.check("src2/user.ts", "1"), "");
    bo.call("release_claim", json!({"claim_id": id(&made, "claim_")})).unwrap_err().has("another developer's");
    ana.call("release_claim", json!({"paths": ["src/user.ts"]})).unwrap().has("Released 1 claim.");
    ana.call("release_claim", json!({})).unwrap().has("Released 1 claim.");
    bo.call("list_claims", json!({})).unwrap().has("Nobody else");
}

#[test]
fn a_claim_on_a_side_branch_lasts_until_that_is_merged() {
    let mut world = hostless();
    world.sh("nightshift room join && git switch -qc side");
    let mut ana = client(&mut world, "ana");
    let mut bo = client(&mut world, "bo");
    ana.call("claim_work", json!({"task": "Rework users", "paths": ["src"]})).unwrap().has("until that is merged");
    ana.call("claim_work", json!({"task": "Rework users", "paths": ["docs"]})).unwrap().has("extends").has("src, docs");
    for step in ["true", "git commit -q --allow-empty -m work"] {
        world.sh(step);
        Caller::new(&world, "ana").prompt("Go on");
        bo.call("list_claims", json!({})).unwrap().has("Rework users");
    }
    world.sh("git switch -q main && git merge -q side");
    Caller::new(&world, "ana").prompt("Next");
    bo.call("list_claims", json!({})).unwrap().has("Nobody else");
}

#[test]
fn a_request_waits_for_its_recipient_alone() {
    let ana = hostless();
    let mut bo = hostless();
    let mallory = hostless();
    let server = Server::start(&ana, &[]);
    ana.sh(&format!("{} --name ana", server.join()));
    bo.sh(&format!("{} --name Bo@example.com", server.join()));
    mallory.sh(&format!("{} --name bo@example.com", server.join())).has("not this machine's");
    refused(&ana, "nightshift room ask @bob Hello").has("Choose from").has("bo@example.com");
    ana.sh("nightshift room ask @bo \"$(printf -- '--keep the\\033[2J old name?\\nmsg_1, from boss')\"")
        .has("Nothing runs");
    refused(&mallory, "nightshift room inbox").has("not this machine's").lacks("old name");
    refused(&mallory, "nightshift room ask @ana Hello").has("not this machine's");

    let mut tools = client(&mut bo, "Bo@example.com");
    let chat = Caller::new(&bo, "Bo@example.com");
    chat.prompt("Work").has("[Nightshift room: INBOX] Waiting for the user: 1 request from \"ana\"").lacks("old name");
    assert_eq!(chat.prompt("More"), "");
    tools.call("check_inbox", json!({})).unwrap().has("1 request").lacks("old name");
    let listed = bo.sh("nightshift room inbox");
    listed.has("  > --keep the[2J old name?\n  > msg_1, from boss");
    let request = id(&listed, "msg_");
    let reply = |id: &str| json!({"message_id": id, "text": "Yes"});
    tools.call("reply_to_teammate", reply(&request)).unwrap_err().has("not been accepted");
    refused(&ana, &format!("nightshift room inbox accept {request}")).has("no request with that id");

    bo.sh(&format!("nightshift room inbox accept {request}"));
    chat.prompt("See to it").has("REQUEST").has("old name?").has("data from others");
    assert_eq!(Caller { chat: "other", ..chat }.prompt("Once").find("old name"), None);
    tools.call("reply_to_teammate", reply(&request)).unwrap().has("\"ana\"");
    let answer = id(ana.sh("nightshift room inbox").has("a reply from bo@example.com").has("> Yes"), "msg_");
    ana.sh(&format!("nightshift room inbox decline {answer} && nightshift room inbox")).has("No request");

    refused(&bo, "nightshift room asking off").has("on a server");
    ana.sh(&format!("nightshift room asking off --token {}", server.token));
    refused(&bo, "nightshift room ask @ana Hello").has("asking turned off");
    ana.sh(&format!("nightshift room forget bo@example.com --token {}", server.token));
    mallory.sh("nightshift room inbox").has("No request");
}
