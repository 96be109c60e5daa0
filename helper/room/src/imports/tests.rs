use super::*;

/// `files` make a checkout. Each case has the text of the file `reader`, then a changed name as `file:name`, with a
/// `!` before it if the reader must not be told.
#[track_caller]
fn check(files: &[(&str, &str)], reader: &str, cases: &[(&str, &str)]) {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        store::write(&root.path().join(path), text.as_bytes()).unwrap();
    }
    for (text, changes) in cases {
        let imports = Imports::read(root.path(), reader, (*text).to_owned());
        for change in changes.split(' ') {
            let (file, names) = change.trim_start_matches('!').split_once(':').unwrap();
            let symbols: BTreeSet<_> = names.split(',').map(str::to_owned).collect();
            let is_asked = imports.list().split(',').any(|asked| {
                asked == ANY || symbols.iter().flat_map(|name| crate::names::keys(name)).any(|key| key == asked)
            });
            let taken = imports.narrow(&[Holder { file_path: file.into(), symbols, ..Holder::default() }]);
            assert_eq!(is_asked && !taken.is_empty(), !change.starts_with('!'), "{change} in: {text}");
        }
    }
}

#[test]
fn es_modules() {
    let files = [
        ("src/models/index.ts", "export * from './user'\nexport * from './role'\nexport { wipe as reset } from './db'"),
        ("src/models/user.ts", "export class User { save() {} }\nfunction grant() {}\nexport default function f() {}"),
        ("src/models/role.ts", "export function grant() {}\nexport * from './index'"),
        ("src/models/db.ts", "export function wipe() {}\nexport const find = (): User => users[0]"),
        ("src/old/user.ts", "export class User {}"),
        ("tsconfig.json", "{ // Shared.\n\"extends\": \"./base\" }"),
        ("base.json", r#"{"compilerOptions": {"paths": {"@/*": ["src/*"]}}}"#),
        ("kit/package.json", r#"{"name": "@us/kit", "main": "dist/index.js"}"#),
        ("kit/src/index.ts", "export const tool = 1"),
    ];
    let cases = [
        ("import { User as U } from './models'", "src/models/user.ts:User !src/old/user.ts:User"),
        ("import { grant } from './models'", "src/models/role.ts:grant !src/models/user.ts:grant"),
        ("import { reset } from './models'", "src/models/db.ts:wipe src/models/index.ts:reset"),
        ("import { gone } from './models'", "src/models/user.ts:gone !src/old/user.ts:gone"),
        ("import { any } from './deleted.js'", "src/deleted.ts:any !src/deleted.py:any"),
        ("import * as all from './models'\nall.grant()", "src/models/role.ts:grant !src/models/user.ts:User"),
        ("import g from './models/user'", "src/models/user.ts:default,f !src/old/user.ts:default"),
        ("import { User } from '@/models/user'\nx.save()", "src/models/user.ts:User.save"),
        ("import { User } from './models'\n// x.save()", "!src/models/user.ts:User.save"),
        ("import { find } from './models/db'\nfind().save()", "src/models/user.ts:User.save"),
        ("import { wipe } from './models/db'\nform.save()", "!src/models/user.ts:User.save"),
        ("import { User } from './models'\nclass A extends User { save() {} }", "src/models/user.ts:User.save"),
        ("import { tool } from '@us/kit'", "kit/src/index.ts:tool"),
        ("import { User } from 'firebase'", "!src/models/user.ts:User"),
        ("async function f() { const { wipe } = await import('./models/db') }", "src/models/db.ts:wipe"),
    ];
    check(&files, "src/a.ts", &cases);
}

#[test]
fn fields() {
    let files = [
        ("store.ts", "export function createStore() { return { load() {}, save() {} } }"),
        (
            "shared.ts",
            "import { createStore } from './store'\nexport const store = createStore()\nexport const url = ''",
        ),
        ("db.ts", "export interface Db { hostName: string; port: number }"),
        ("config.ts", "import type { Db } from './db'\nexport interface Config { db: Db; web: { port: number } }"),
    ];
    let load = "store.ts:createStore,createStore.load";
    let port = "db.ts:Db,Db.port";
    let config = "import { Config } from './config'\nfunction f(config: Config)";
    let cases: [(&str, &str); 9] = [
        ("import { store } from './shared'\nstore.load()", load),
        ("import { store } from './shared'\nconst { load } = store", load),
        ("import { store } from './shared'\nstore.save()", &format!("!{load}")),
        ("import { url } from './shared'\npage.load(url)", &format!("!{load}")),
        (&format!("{config} {{ return config.db.port }}"), port),
        (&format!("{config} {{ const {{ db: {{ port }} }} = config }}"), port),
        (&format!("{config} {{ return config.web.port }}"), &format!("!{port}")),
        (&format!("{config} {{ return config.db.hostName }}"), &format!("!{port}")),
        ("import { url } from './shared'\nlocation.hostName", "!db.ts:Db,Db.hostName"),
    ];
    check(&files, "a.ts", &cases);

    let files = [
        ("src/lib.rs", "mod db;\npub struct Config { pub db: db::Db }"),
        ("src/db.rs", "pub struct Db { pub port: u8 }"),
    ];
    check(&files, "src/a.rs", &[("use crate::Config;\nfn f(c: Config) { c.db.port }", "src/db.rs:Db,Db.port")]);
    let files = [
        ("go.mod", "module x.io/app\n"),
        ("b.go", "package app\ntype Config struct { DB DB }\ntype DB struct { Port int }"),
    ];
    check(&files, "a.go", &[("package app\nfunc f(c Config) int { return c.DB.Port }", "b.go:DB,DB.Port")]);
}

#[test]
fn commonjs() {
    let files = [
        ("lib/index.js", "module.exports = { Pool: require('./pool'), ...require('./util') }"),
        ("lib/pool.js", "class Connections {}\nmodule.exports = Connections"),
        ("lib/util.js", "exports.parse = () => 1\nexports.print = () => 2"),
    ];
    let cases = [
        ("const util = require('./lib/util')\nutil.parse()", "lib/util.js:parse !lib/util.js:print"),
        ("const util = require('./lib/util')\nconst { print } = util", "lib/util.js:print !lib/util.js:parse"),
        ("const util = require('./lib/util')\nfunction f(util) { util.parse() }", "!lib/util.js:parse"),
        ("const { Pool, parse: read } = require('./lib')", "lib/pool.js:Connections,default lib/util.js:parse"),
        ("require('./lib').print()", "lib/util.js:print !lib/pool.js:Connections,default"),
        ("import util from './lib/util'\nutil.parse()", "lib/util.js:parse"),
    ];
    check(&files, "a.js", &cases);
}

#[test]
fn python() {
    let files = [
        ("src/app/__init__.py", "from .user import *\nfrom .db import wipe as reset"),
        ("src/app/user.py", "def load(): pass"),
        ("src/app/role.py", "def load(): pass"),
        ("src/app/db.py", "def wipe(): pass"),
        ("tools/json.py", "def load(): pass"),
    ];
    let cases = [
        ("from app.user import (\n    load,\n)", "src/app/user.py:load !src/app/role.py:load"),
        ("import app.role\napp.role.load()", "src/app/role.py:load !src/app/user.py:load"),
        ("from app import *\nload()", "src/app/user.py:load !src/app/role.py:load"),
        ("from app import *\ndef f(load): load()", "!src/app/user.py:load"),
        ("def f():\n    from app import reset", "src/app/db.py:wipe"),
        ("import json\njson.load()", "!tools/json.py:load"),
    ];
    check(&files, "tests/a.py", &cases);
    check(&files, "src/app/a.py", &[("from . import role as r\nr.load()", "src/app/role.py:load")]);
}

#[test]
fn rust() {
    let files = [
        ("x/Cargo.toml", "[package]\nname = \"our-x\""),
        ("x/src/lib.rs", "mod db;\nmod error;\npub use db::{Db as Store, open};\npub use error::*;"),
        ("x/src/db.rs", "pub struct Db;\npub struct Error;\npub fn open() {}"),
        ("x/src/db/write.rs", "use super::Db;\nimpl Db { pub fn save() {} }"),
        ("x/src/error.rs", "pub struct Error;"),
        ("y/src/lib.rs", ""),
    ];
    let cases = [
        ("use crate::{Error, Store};", "x/src/error.rs:Error x/src/db.rs:Db !x/src/db.rs:Error !y/src/error.rs:Error"),
        ("use std::io::Error;", "!x/src/error.rs:Error"),
        ("fn f() { assert!(super::db::open()) }", "x/src/db.rs:open"),
        ("use crate::db::*;\nfn f(db: Db) { db.save() }", "x/src/db/write.rs:Db.save !x/src/db.rs:open"),
        ("mod tests { use super::*; fn f() { open() } }", "!x/src/db.rs:open"),
        ("use crate::db::Db;\nfn f() { Db::open(); Vec::new() }", "x/src/db.rs:Db.open !x/src/db.rs:Db.new"),
        ("fn f() { twice!() }", "x/src/macros.rs:twice !y/src/macros.rs:twice"),
    ];
    check(&files, "x/src/a.rs", &cases);
    check(&files, "y/src/a.rs", &[("use our_x::open;", "x/src/db.rs:open"), ("use other::open;", "!x/src/db.rs:open")]);
}

#[test]
fn go() {
    let many: String = (0..1_000).map(|number| format!("name{number}, ")).collect();
    let imports = "package app\nimport (\n\"fmt\"\n\"x.io/app/store\"\n)\n";
    let cases = [
        ("package app\nvar _ = load()", "b.go:load !store/b.go:load !b_test.go:load"),
        (&format!("package app\nvar _ = []int{{ {many} }}"), "b.go:name999 !b.go:name1000"),
        ("package app\nfunc f() { load := 1; use(T{load: load}) }", "!b.go:load"),
        ("package app\nfunc load() {}\nvar _ = load()", "!a_windows.go:load"),
        (&format!("{imports}func f() {{ store := store.Load() }}"), "store/disk.go:Load !other/store/disk.go:Load"),
        (&format!("{imports}var _ = fmt.Load"), "!store/disk.go:Load"),
    ];
    check(&[("go.mod", "module x.io/app\n")], "a.go", &cases);
}

#[test]
fn no_word_of_a_string_or_a_comment_is_sent() {
    let text = "package app\nimport \"x.io/store\"\nvar _ = store.Load(\"hunter2\", `a.hunter2`) // hunter2!";
    let list = Imports::read("/nowhere".as_ref(), "a.go", text.to_owned()).list();
    assert!(list.contains("Load") && !list.contains("hunter2"), "{list}");
}
