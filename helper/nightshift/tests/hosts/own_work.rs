//! Under `allow commits`, a stand-in takes back its own work in Git, and none of the user's.

use testkit::{Expect, World};

use crate::{AUTO, limited, results, run_all, run_well};

/// With a commit, a stash and an edit of the user's.
fn lived_in() -> World {
    let world = limited("commits = true");
    world.sh("echo old > a; echo old > b; git add -A; git commit -qm Mine; git clone -q --bare . ../origin; git remote add origin ../origin
        echo stashed >> a; GIT_COMMITTER_DATE='2020-01-01 00:00' git stash -q; echo mine >> b");
    world
}

#[test]
fn its_own_work_is_amended_taken_back_and_stashed() {
    let world = lived_in();
    let commands = [
        "echo new > c && git add c && git commit -qm Draft",
        "git commit -q --amend -m Final",
        "echo wrong >> a",
        "git checkout -- a",
        "git stash -q; node -p 'fs.readFileSync(\"b\", \"utf8\").length + \" bytes\"'; git stash pop -q",
        "git fetch -q origin && git switch -qc next origin/main && git switch -q main",
        "touch stray; git stash -q -u && git stash pop -q",
        "git clean -fdxq",
    ];
    run_well(&world, &mut world.chat_with(AUTO), &commands).has("4 bytes").lacks("warning").lacks("error");
    assert_eq!(
        world.sh("git log --format=%s; git status --short; git stash list | wc -l").trim(),
        "Final\nMine\nstart\n M b\n1"
    );
}

#[test]
fn what_would_lose_work_of_the_users_fails_and_says_why() {
    let world = lived_in();
    let cases = [
        ("git commit -q --amend -m Other", "which is not yours"),
        ("git reset -q --soft HEAD~1", "which is not yours"),
        ("echo more >> b", ""),
        ("git checkout -- b", "not yours, in b"),
        ("git reset -q --hard", "not yours, in b"),
        ("git restore '*'", "not yours, in b"),
        ("git stash pop -q", "a stash that is not yours"),
        ("git stash drop -q 2> /dev/null; true", "No grant covers"),
        ("set -e; git stash -q || true; node -e 1", "ran on the files as they were"),
        ("git commit -qam Both", ""),
    ];
    let mut chat = world.chat_with(AUTO);
    run_all(&world, &mut chat, &cases.map(|(command, _)| command));
    for ((_, why), read) in cases.iter().zip(results(&world.codex)) {
        read.has(why);
    }
    world.sh("git push -q origin main");
    assert!(run_all(&world, &mut chat, &["git commit -q --amend -m Pushed"])[0].1);
    assert_eq!(
        world.sh("git log --format=%s; cat b; git stash list | wc -l").trim(),
        "Both\nMine\nstart\nold\nmine\nmore\n1"
    );
}

#[test]
fn no_other_program_of_a_chain_writes_in_gits_folder() {
    let world = lived_in();
    run_all(
        &world,
        &mut world.chat_with(AUTO),
        &["git add b; node -e 'fs.rmSync(\".git/HEAD\")'; git commit -qm Chained"],
    );
    assert_eq!(world.sh("git log -1 --format=%s"), "Chained\n");
}
