//! The main screens, as a user sees them.

use testkit::{Terminal, json};

use crate::{OWN_TOOLS, escalate, world};

const PANE_COLUMN: usize = 88;

/// The screen once a frame is whole. The host's spinner may go on, so only rows that start otherwise must hold still.
fn settled(terminal: &Terminal) -> String {
    let still = |screen: &str| Vec::from_iter(screen.lines().filter(|row| !is_hosts(row)).map(str::to_owned));
    let mut screen = terminal.screen();
    testkit::eventually("the screen to settle", 30, || {
        std::thread::sleep(std::time::Duration::from_millis(300));
        let before = std::mem::replace(&mut screen, terminal.screen());
        still(&before) == still(&screen)
    });
    screen
}

/// The host's own spinner, timings and tips differ from run to run.
fn is_hosts(row: &str) -> bool {
    row.starts_with(['✻', '✶', '✳', '✢', '✽', '·', '*']) || row.contains("Tip: ") || row.contains("/effort")
}

/// Holds the screen, from the row with `first` down to the message box, against its snapshot.
#[track_caller]
fn pin(name: &str, columns: u16, terminal: &Terminal, first: &str) {
    let screen = settled(terminal);
    let rows = screen.lines().skip_while(|row| !row.contains(first)).take_while(|row| !row.starts_with("────"));
    // On a wide screen the host opens a pane of its own for an edit.
    let rows = rows.map(|row| {
        row.char_indices().nth(PANE_COLUMN).filter(|(_, c)| *c == '│').map_or(row, |(at, _)| row[..at].trim_end())
    });
    let rows: Vec<_> = rows.filter(|row| !row.trim().is_empty() && !is_hosts(row)).collect();
    let filters = vec![
        (r"\d\d:\d\d", "HH:MM"),
        ("Mon|Tue|Wed|Thu|Fri|Sat|Sun", "Day"),
        (r"(?m)^[ ●] Codex asks", "● Codex asks"),
    ];
    insta::with_settings!({filters => filters, omit_expression => true, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!(format!("{name}_{columns}"), rows.join("\n"));
    });
}

#[test]
fn the_strip_a_takeover_its_report_and_a_question() {
    for columns in [80, 160] {
        let world = world();
        let terminal = world.terminal(columns, &[]);
        terminal.wait_for("5h 88%");
        pin("standby", columns, &terminal, "standby");

        world.claude.script(json!([{"limit": 3_600}]));
        let patch = "*** Begin Patch\n*** Update File: README.md\n-one\n+two\n*** End Patch";
        world.codex.script(json!([{"patch": patch}, {"text": "It says two now."}]));
        terminal.type_line("Count on");
        terminal.wait_for("It says two now.");
        terminal.wait_until_gone("esc to interrupt");
        terminal.wait_for(if columns > 100 { "│README.md" } else { "1 +two" });
        terminal.type_line("/nightshift allow network");
        terminal.wait_for("+network");
        terminal.type_line("/nightshift report");
        terminal.wait_for("Codex says:");
        pin("takeover", columns, &terminal, "Count on");

        world.settings(&format!("{OWN_TOOLS}mode = \"codex\""));
        world.codex.script(json!([escalate("make install")]));
        let terminal = world.terminal(columns, &[]);
        terminal.wait_for("5h 88%");
        terminal.type_line("Install it");
        terminal.wait_for("Codex asks to run");
        pin("question", columns, &terminal, "Install it");
    }
}

#[test]
#[ignore = "slow"]
fn the_help_and_the_strip_beside_a_pane() {
    for columns in [80, 160] {
        let world = world();
        let terminal = world.terminal(columns, &[]);
        terminal.type_line("/nightshift help");
        terminal.wait_for("help all explains");
        terminal.wait_for("5h 88%");
        pin("help", columns, &terminal, "❯ /nightshift help");

        terminal.type_line("/nightshift preview");
        terminal.wait_for("── developer ──");
        let screen = settled(&terminal);
        assert!(screen.contains("Codex standby") || !screen.contains("7d "), "{screen}");
    }
}
