//! `nightshift room serve`, as any client of the protocol meets it.

use std::io::{Read, Write};
use std::net::TcpStream;

use testkit::{Expect, Value, json};

use super::{Caller, Server, hostless, refused};

impl Server {
    fn send(&self, token: &str, route: &str, body: &Value) -> (u16, Value) {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.raw(&format!("{route} HTTP/1.1\r\nx-agentmash-room: {token}\r\ncontent-length: {}", body.len()), &body)
    }

    fn raw(&self, head: &str, body: &str) -> (u16, Value) {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        let mut reply = String::new();
        stream.write_all(format!("{head}\r\nhost: room\r\nconnection: close\r\n\r\n{body}").as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap())
    }

    fn get(&self, path: &str) -> Value {
        let (status, reply) = self.send(&self.token, &format!("GET {path}"), &Value::Null);
        assert_eq!(status, 200, "{reply}");
        reply
    }

    fn post(&self, path: &str, body: Value) -> (u16, Value) {
        self.send(&self.token, &format!("POST {path}"), &body)
    }
}

fn edit(developer: &str) -> Value {
    json!({"developer": developer, "session_id": "s", "event_type": "edit", "file_path": "./src\\user.ts", "tool": null,
        "git_branch": "main", "task_hint": "Add deletes", "change_summary": "+1/-0", "symbols": ["save", 7], "new": {}})
}

#[test]
fn it_speaks_the_protocol() {
    let world = hostless();
    let server = Server::start(&world, &[]);
    assert_eq!(server.post("/events", edit("ana")), (201, json!({"ok": true, "id": 1})));
    let seen = server.get("/check?file_path=src/user.ts&developer=bo");
    assert_eq!(
        json!([seen["conflict"], seen["claimed"], seen["window_minutes"], seen["scope"]]),
        json!([true, false, 30, "file"])
    );
    let fields = ["developer", "task_hint", "minutes_ago", "branch", "file_path", "change_summary", "checkout_id"];
    assert_eq!(
        json!(fields.map(|field| &seen["holders"][0][field])),
        json!(["ana", "Add deletes", 0, "main", "src/user.ts", "+1/-0", null])
    );
    assert_eq!(server.get("/check?file_path=src/user.ts&developer=ana")["conflict"], false);
    assert_eq!(server.get("/team?developer=bo")["developers"][0]["files"], json!(["src/user.ts"]));

    server.post("/events", edit("bo"));
    assert_eq!(server.get("/activity?minutes=5")["hot_files"][0]["key"], "src/user.ts|ana,bo");
    assert_eq!(server.get("/collisions?developer=bo")["collisions"][0]["theirs"][0]["developer"], "ana");
    let resolution = json!({"developer": "bo", "session_id": "s", "file_path": "src/user.ts", "outcome": "pr"});
    assert_eq!(server.post("/resolutions", resolution).0, 201);
    assert_eq!(server.get("/collisions")["collisions"], json!([]));

    let (status, made) =
        server.post("/claims", json!({"developer": "ana", "session_id": "s", "task": "Deletes", "paths": ["src"]}));
    assert_eq!((status, &server.get("/claims?path=src/user.ts")["claims"][0]["id"]), (201, &made["claim"]["id"]));
    assert_eq!(server.post("/claims/release", json!({"developer": "ana", "session_id": "s"})).1["released"], 1);

    // Our own hooks hear of what other clients report.
    world.sh(&server.join());
    Caller::new(&world, "cy").check("src/user.ts", "return 2").has("ACTIVE COLLISION").has("Add deletes");
}

#[test]
fn it_has_what_agentmashs_client_reads() {
    let world = hostless();
    let server = Server::start(&world, &[]);
    let mut event = edit("ana");
    event["symbols"] = json!(["load", "save"]);
    server.post("/events", event);
    let seen = server.get("/check?file_path=app.ts&developer=bo&imports=save&branch=main&checkout_id=c&memory=1");
    let holder = &seen["holders"][0];
    assert_eq!(
        json!([seen["conflict"], holder["file_path"], holder["match_kind"], holder["confidence"], holder["symbols"]]),
        json!([true, "src/user.ts", "symbol", "high", ["save"]])
    );
    assert_eq!(seen["related"][0]["symbols"], json!(["load", "save"]));
    // Nightshift's own clients give a scope, and would take such a holder for a neighbour.
    assert_eq!(server.get("/check?file_path=app.ts&developer=bo&imports=save&scope=file")["holders"], json!([]));
    assert_eq!(server.get("/check?file_path=src/user.ts&symbols=other")["holders"][0]["match_kind"], "file");

    server.post("/events", edit("bo"));
    let board = server.get("/activity?developer=bo");
    let session = &board["sessions"][0];
    let hot = &board["hot_files"][0];
    let touched: jiff::Timestamp = session["last_touched"].as_str().unwrap().parse().unwrap();
    assert_eq!(
        json!([
            session["git_branch"],
            session["ended"],
            session["files"][0]["ts"],
            hot["developers"],
            hot["last_touched"]
        ]),
        json!(["main", false, touched.as_millisecond(), ["ana", "bo"], touched])
    );
    let collisions =
        |chat| server.get(&format!("/collisions?developer=bo&session_id={chat}&advisory=1"))["collisions"].take();
    assert_eq!((&collisions("s")[0]["file_path"], collisions("other")), (&json!("src/user.ts"), json!([])));

    let claim = |chat: &str, path: &str| {
        let stake = json!({"developer": "ana", "session_id": chat, "task": format!("Work on {path}"), "paths": [path],
            "branch": "side", "until": "merged"});
        server.post("/claims", stake)
    };
    let (made, first) = claim("s", "src");
    let (renewed, second) = claim("later", "docs");
    assert_eq!(
        json!([
            made,
            renewed,
            second["renewed"],
            second["claim"]["id"],
            second["claim"]["paths"],
            second["replaced"]["task"]
        ]),
        json!([201, 200, true, first["claim"]["id"], ["src", "docs"], "Work on src"])
    );
    for id in [json!(null), json!(""), json!(7)] {
        let release = json!({"developer": "ana", "session_id": "later", "all": true, "claim_id": id});
        assert_eq!(server.post("/claims/release", release).0, 400);
    }
    assert_eq!(server.get("/claims")["claims"].as_array().unwrap().len(), 1);
}

#[test]
fn every_route_but_one_needs_the_token_and_rooms_stay_apart() {
    let world = hostless();
    let server = Server::start(&world, &[]);
    assert_eq!(server.raw("GET /healthz HTTP/1.1", ""), (200, json!({"ok": true})));
    let routes = "POST /events,POST /progress,GET /check,GET /activity,GET /team,GET /collisions,POST /resolutions,GET /claims,\
        POST /claims,POST /claims/release,POST /members,GET /inbox,POST /inbox,POST /inbox/decide,GET /nothing";
    for (route, token) in
        routes.split(',').flat_map(|route| ["", "mash_0123456789abcdef0123", "../x"].map(|token| (route, token)))
    {
        let (status, reply) = server.send(token, route, &Value::Null);
        assert_eq!((status, &reply["code"]), (401, &json!("room_unauthorized")), "{route}");
    }
    assert_eq!(server.send(&server.token, "GET /inbox?developer=ana", &Value::Null).0, 403);

    server.post("/events", edit("ana"));
    let other = world.sh("nightshift room create");
    assert_eq!(server.send(other.trim(), "GET /activity", &Value::Null).1["sessions"], json!([]));
    refused(&world, &format!("{}x", server.join())).has("no room with this token");
    refused(&world, "nightshift room join --url room.example.com --token mash_x").has("https://");
    refused(&world, "nightshift room status").has("joined no room");
    world.sh("nightshift room serve --help").has("[default: 127.0.0.1:");
}

#[test]
fn size_and_rate_are_limited() {
    let world = hostless();
    let server = Server::start(&world, &["--rate", "6"]);
    let with = |field: &str, value: Value| {
        let mut event = edit("ana");
        event[field] = value;
        let (status, reply) = server.post("/events", event);
        format!("{status} {reply}")
    };
    with("file_path", json!("../etc")).has("400").has("file_path_not_relative");
    with("task_hint", json!("x".repeat(501))).has("400").has("task_hint is over 500");
    with("developer", json!(7)).has("400");
    with("session_id", json!("")).has("400").has("session_id");
    let head = format!("POST /events HTTP/1.1\r\nx-agentmash-room: {}\r\ncontent-length: 1048577", server.token);
    assert_eq!(server.raw(&head, "").0, 413);
    assert_eq!(server.get("/activity")["sessions"], json!([]));
    assert_eq!(server.post("/events", edit("ana")).0, 429);
    assert_eq!(server.send(world.sh("nightshift room create").trim(), "POST /events", &edit("ana")).0, 201);
}

#[test]
#[cfg(target_os = "linux")]
fn behind_tls_the_certificate_is_checked() {
    let mut world = hostless();
    let mut server = Server::start(&world, &[]);
    let (url, authority) = testkit::tls_proxy(server.url.trim_start_matches("http://").parse().unwrap());
    server.url = url;
    refused(&world, &server.join()).has("certificate");
    world.write("../room.pem", authority);
    world.env.insert("SSL_CERT_FILE".into(), world.root.join("room.pem").display().to_string());
    world.sh(&server.join());
    Caller::new(&world, "ana").edit("src/user.ts", "1", "11");
    Caller::new(&world, "bo").check("src/user.ts", "2").has("ACTIVE COLLISION");
}
