//! How true the room's advice on imports is, in real packages.
//!
//! One chat changes a declaration, and another is about to edit some other file. The room must name the declaration if
//! a compiler says that this file uses it, and must say nothing otherwise.

mod packages;

use std::collections::{BTreeMap, BTreeSet};

use testkit::{World, json};

use self::packages::{Declaration, FURTHER_PACKAGES, Labels, PACKAGES, hash, install};
use super::{Caller, hostless};

/// From each package, drawn by a hash from all that another file uses.
const DECLARATIONS: usize = 25;

/// For each kind of case, how many the room spoke up in, and how many there were.
type Tally = BTreeMap<&'static str, (usize, usize)>;

#[test]
#[ignore = "slow: installs twelve packages and four compilers"]
fn overlaps_in_real_packages_are_named_and_little_else_is() {
    let tally = measure(&PACKAGES, false);
    assert!(share(&tally, "uses") >= 0.95 && share(&tally, "no overlap") <= 0.06, "{tally:?}");
}

#[test]
#[ignore = "slow: installs four packages and four compilers"]
fn a_member_that_is_reached_through_a_value_is_named() {
    let tally = measure(&FURTHER_PACKAGES, true);
    assert!(share(&tally, "uses") >= 0.85 && share(&tally, "no overlap") <= 0.2, "{tally:?}");
}

/// With `is_through_values`, only methods are tried, for files that never name their type.
fn measure(packages: &[(&str, &str)], is_through_values: bool) -> Tally {
    let mut tally = Tally::new();
    for (name, script) in packages {
        let (code, mut labels) = install(script);
        // The room reads no larger file, and says so.
        let is_read = |file: &String| code.join(file).metadata().unwrap().len() <= store::MAX_TEXT;
        labels.files.retain(is_read);
        labels.declarations.retain(|one| is_read(&one.file));
        for one in &mut labels.declarations {
            one.users.retain(is_read);
        }
        let world = hostless();
        world.sh(&format!("git rm -qr src && cp -R {code:?}/. . && git add . && git commit -qm code"));
        world.sh("nightshift room join");
        let is_used = |one: &&Declaration| users_to_try(&world, one, is_through_values).next().is_some();
        let mut used: Vec<_> = labels.declarations.iter().filter(is_used).collect();
        used.sort_by_cached_key(|one| hash((&one.file, one.at)));
        assert!(
            used.len() >= if is_through_values { 5 } else { DECLARATIONS },
            "{name} has {} declarations in use",
            used.len()
        );
        for (number, declaration) in used.into_iter().take(DECLARATIONS).enumerate() {
            let user =
                users_to_try(&world, declaration, is_through_values).min_by_key(|user| hash((user, &declaration.name)));
            try_out(&world, &labels, declaration, user.cloned(), number, &mut tally);
        }
    }
    println!("{tally:?}");
    tally
}

fn users_to_try<'a>(world: &World, one: &'a Declaration, is_through_values: bool) -> impl Iterator<Item = &'a String> {
    // Go spells a receiver as `*Loader`.
    let owner = one.owner.as_ref().map(|owner| owner.trim_start_matches('*'));
    let lacks_type = move |user: &str| owner.is_some_and(|owner| !has_word(&world.read(user), owner));
    one.users.iter().filter(move |user| **user != one.file && (!is_through_values || lacks_type(user)))
}

fn has_word(text: &str, word: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|other| other == word)
}

fn share(tally: &Tally, prefix: &str) -> f64 {
    let kinds = tally.iter().filter(|(kind, _)| kind.starts_with(prefix));
    let (told, all) = kinds.fold((0, 0), |sum, (_, one)| (sum.0 + one.0, sum.1 + one.1));
    assert!(all >= 40, "{tally:#?}");
    told as f64 / all as f64
}

/// What each of `readers` is told once `file` holds `content`. A check that misses its deadline tells nothing.
fn advice_after(world: &World, file: &str, content: &str, readers: &[(&str, &String)]) -> Vec<String> {
    world.sh("rm -rf ~/.local/state/nightshift/rooms/*/room.sqlite3* ~/.local/state/nightshift/rooms/*/*/");
    let old = world.read(file);
    let hook = |developer: &str, event: &str, file: &str, content: &str| {
        let call = json!({"tool_name": "Write", "tool_input": {"file_path": file, "content": content}});
        Caller::new(world, developer).hook(event, call)
    };
    hook("ana", "PreToolUse", file, content);
    world.write(file, content);
    hook("ana", "PostToolUse", file, content);
    let said = readers.iter().map(|(kind, file)| hook(kind, "PreToolUse", file, &(world.read(file) + "\n"))).collect();
    world.write(file, old);
    said
}

fn try_out(
    world: &World,
    labels: &Labels,
    declaration: &Declaration,
    user: Option<String>,
    number: usize,
    tally: &mut Tally,
) {
    let Declaration { file, name, owner, at, inner, users } = declaration;
    let draw = |files: &mut dyn Iterator<Item = &String>| {
        files.filter(|other| *other != file).min_by_key(|other| hash((other, name))).cloned()
    };
    // Those that do not use it are the likeliest to be told in error.
    let has_the_word = |other: &&String| has_word(&world.read(other), name);
    let siblings = labels.declarations.iter().filter(|other| other.file == *file);
    let neighbours: BTreeSet<_> = siblings.flat_map(|other| &other.users).collect();

    let namesake = draw(&mut labels.files.iter().filter(|other| !users.contains(*other)).filter(has_the_word));
    let neighbour =
        draw(&mut neighbours.into_iter().filter(|other| !users.contains(*other) && Some(*other) != namesake.as_ref()));

    let text = world.read(file);
    let mut after = |at: usize, inserted: &str, readers: &[(&'static str, &Option<String>)]| {
        let content = format!("{}{inserted}{}", &text[..at], &text[at..]);
        let readers: Vec<_> = readers.iter().filter_map(|(kind, reader)| Some((*kind, reader.as_ref()?))).collect();
        let said = advice_after(world, file, &content, &readers);
        for ((kind, reader), advice) in readers.into_iter().zip(said) {
            let is_overlap = kind.starts_with("uses");
            let named = advice.split("what they changed: ").nth(1).and_then(|rest| rest.split('"').nth(1));
            let is_told = if is_overlap { named.is_some_and(|names| names.contains(name)) } else { !advice.is_empty() };
            if is_told != is_overlap {
                println!("wrong ({kind}): {name} of {owner:?} in {file}, for {reader}: {named:?}");
            }
            let (told, all) = tally.entry(kind).or_default();
            *told += usize::from(is_told);
            *all += 1;
        }
    };

    // In turn, it is renamed and its code is changed. The last identifier of a class is a member's.
    let has_members = text[..*at].trim_end().ends_with("class");
    let place = if number.is_multiple_of(2) || has_members { *at } else { *inner };
    let uses = if owner.is_some() { "uses a method" } else { "uses a top-level name" };
    after(place, "x", &[(uses, &user), ("no overlap: same word", &namesake), ("no overlap: same module", &neighbour)]);

    let line = text[*at..].lines().next().unwrap_or_default();
    if number.is_multiple_of(3) && line.ends_with(['{', '(', ':', ';']) {
        let comment = if file.ends_with(".py") { "  # A remark." } else { " // A remark." };
        after(at + line.len(), comment, &[("no overlap: only a comment", &user)]);
    }
}
