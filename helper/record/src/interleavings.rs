//! The stand-in's actions, mixed at random with the user's and a second chat's. `SEED=n` repeats one case.
//!
//! Each writes lines that bear its name, at its own place in a file. So the files show whose bytes an undo has touched.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use checkpoint::{Doubt, Extent};
use config::{Environment, Variables};
use fastrand::Rng;
use handoff::ledger::{Outcome, Turn, TurnId};
use handoff::report::Report;

use crate::{Action, Deed, Reach, Record, Watched, span_of};

struct Nobody;

impl crate::Teller for Nobody {
    fn tell(&self, _: String) {}

    fn tell_once(&self, _: String) {}
}

const CASES: u64 = 24;
const FILES: &[&str] = &["a.txt", "d/b c.txt", "sub/s.txt", "é[1]*.nb", "new/n.txt", "new/deep/m.txt"];
const QUIRKS: &[&str] = &[
    "echo '* text=auto' > .gitattributes; git config core.autocrlf true",
    "echo '*.nb filter=strip' > .gitattributes; git config filter.strip.clean 'sed /by/d'",
    "git -C sub init -q",
    "git add -A; git -c user.name=t -c user.email=t@example.com commit -qm start",
    "git update-index --assume-unchanged a.txt",
];
/// Longer than a checkpoint counts as fresh.
const THINKING: Duration = Duration::from_millis(130);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Writer {
    User = 1,
    OtherChat = 14,
    StandIn = 27,
}

struct Chat {
    record: Arc<Record>,
    turn: TurnId,
    project: PathBuf,
    watched: Watched,
}

impl Chat {
    fn new(environment: &Environment, name: &str, project: &Path) -> Self {
        let record = Arc::new(Record::open(environment, name, Arc::new(Nobody)));
        let turn =
            record.begin_turn(Turn { project: project.into(), ..Turn::default() }, false, Vec::new(), Vec::new());
        Self { record, turn, project: project.into(), watched: Watched::new(environment, project, &[], Vec::new()) }
    }

    async fn begin(&self, file: Option<&str>) {
        self.record.watch(self.turn, &self.watched).await.unwrap();
        let reach = file.map_or(Reach::Anything, |file| Reach::File(self.project.join(file)));
        self.record.note(self.turn, Deed::Began(Action::new("call", self.turn, &self.project, reach)));
    }

    async fn end(&self) {
        self.record.note(self.turn, Deed::Ended { call: "call".into(), at: checkpoint::now(), goes_on: false });
        self.record.watch_soon(&self.project, &self.watched.scope);
        tokio::time::sleep(THINKING).await;
    }
}

fn write(project: &Path, file: &str, by: Writer, number: usize) {
    let path = project.join(file);
    let old = std::fs::read_to_string(&path).unwrap_or_else(|_| (0..30).map(|n| format!("line {n}\n")).collect());
    let mut lines: Vec<_> = old.lines().map(str::to_owned).collect();
    lines[by as usize] = format!("by {by:?} {number}");
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, lines.join("\n") + "\n").unwrap();
}

/// The line of `by` in each file that has one.
fn lines(project: &Path, by: Writer) -> BTreeSet<(&'static str, String)> {
    let line = |file: &&'static str| {
        let text = std::fs::read_to_string(project.join(file)).ok()?;
        Some((*file, text.lines().find(|line| line.starts_with(&format!("by {by:?}")))?.to_owned()))
    };
    FILES.iter().filter_map(line).collect()
}

/// Returns whether the undo was carried out with nothing to ask.
#[expect(clippy::too_many_lines, reason = "one arm for each kind of event")]
async fn play(seed: u64) -> bool {
    let mut random = Rng::with_seed(seed);
    let home = tempfile::tempdir().unwrap();
    let home = home.path().canonicalize().unwrap();
    let quirks = QUIRKS.iter().filter(|_| random.bool());
    let project = home.join("project");
    let script = quirks.fold("git init -q".to_owned(), |all, it| format!("{all}; {it}"));
    for file in &FILES[..4] {
        write(&project, file, Writer::User, 0);
    }
    std::process::Command::new("sh").args(["-c", &script]).current_dir(&project).env("HOME", &home).output().unwrap();
    let environment = Environment::new(Variables(Default::default()), home, "nightshift".into());
    let [own, other] = ["own", "other"].map(|name| Chat::new(&environment, name, &project));

    let mut changed = BTreeSet::new();
    let mut contested = BTreeSet::new();
    let mut deleted = BTreeSet::new();
    for number in 1..9 {
        let [file, second] = [(); 2].map(|()| random.choice(FILES).copied().unwrap());
        match random.u8(..7) {
            kind @ 0..3 => {
                own.begin((kind == 0).then_some(file)).await;
                write(&project, file, Writer::StandIn, number);
                changed.insert(file);
                deleted.remove(file);
                if kind == 2 {
                    other.begin(Some(second)).await;
                    write(&project, second, Writer::OtherChat, number);
                    other.end().await;
                    contested.insert(second);
                    deleted.remove(second);
                }
                own.end().await;
            }
            3 => {
                own.begin(None).await;
                write(&project, file, Writer::User, number);
                deleted.remove(file);
                own.record.note(own.turn, Deed::NeverRan { call: "call".into() });
            }
            4 if std::fs::remove_file(project.join(file)).is_ok() => drop(deleted.insert(file)),
            _ => {
                write(&project, file, Writer::User, number);
                deleted.remove(file);
            }
        }
        tokio::time::sleep(THINKING).await;
    }
    let turn = own.record.close_turn(own.turn, &own.watched, |turn| turn.outcome = Outcome::Finished).await.unwrap();
    let named: BTreeSet<_> = turn.changes.files.iter().map(|change| change.path.as_str()).collect();
    let doubted: BTreeSet<_> = turn.changes.doubted.iter().map(|change| change.path.as_str()).collect();
    assert!(named.is_subset(&changed) && &changed - &contested == &named - &contested, "{seed}: {changed:?} {turn:?}");
    assert!(changed.is_subset(&(&named | &doubted)), "{seed}: {named:?} {doubted:?} {changed:?}");
    let report = Report::new([&turn].into_iter(), &[]).summary().unwrap();
    let note = own.record.read(|stored| stored.ledger.note(&Default::default())).unwrap();
    let credited = note.split("Changed meanwhile").next().unwrap();
    assert!(report.contains(&format!("changed {} file", named.len())), "{seed}: {report}");
    assert!(FILES.iter().all(|file| credited.contains(file) == named.contains(file)), "{seed}: {note}");
    if turn.watch.before.is_none() {
        return false;
    }

    let only: Vec<PathBuf> = named.iter().filter(|_| seed % 2 == 1 && random.bool()).map(Into::into).collect();
    let is_chosen = |file: &str| only.is_empty() || only.contains(&file.into());
    let extent = Extent { only: only.clone(), ..span_of(&turn) };
    let plan = own.record.checkpoints(&project).plan_undo(vec![extent]).await.unwrap();
    let takes_doubted = plan.doubts.iter().any(|doubt| matches!(doubt, Doubt::Named { .. }));
    if !plan.overlaps.is_empty() || takes_doubted {
        return false;
    }
    let others = || [Writer::User, Writer::OtherChat].map(|by| lines(&project, by));
    let before = others();
    let mut kept = lines(&project, Writer::StandIn);
    let is_plain = plan.doubts.is_empty();
    plan.carry_out(&environment.state.join("saved")).await.unwrap();
    assert_eq!(others(), before, "{seed}");
    assert!(deleted.iter().all(|file| !project.join(file).exists()), "{seed}: {deleted:?}");
    kept.retain(|(file, _)| !is_chosen(file));
    assert!(!is_plain || lines(&project, Writer::StandIn) == kept, "{seed}");
    is_plain
}

#[tokio::test(flavor = "multi_thread")]
async fn an_undo_of_any_part_takes_nobody_elses_bytes_unasked() {
    let one = std::env::var("SEED").ok().map(|seed| seed.parse().unwrap());
    let seeds: Vec<u64> = one.map_or((0..CASES).collect(), |seed| vec![seed]);
    let mut plain = 0;
    for some in seeds.chunks(4) {
        plain += futures_util::future::join_all(some.iter().map(|seed| play(*seed)))
            .await
            .into_iter()
            .filter(|it| *it)
            .count();
    }
    assert!(one.is_some() || plain >= 5, "only {plain} cases came to a plain undo");
}
