//! The README's picture: the real terminal with the demo's night and its report.

use anyhow::Result;

use crate::demo::{self, BEDTIME};

pub(crate) fn run() -> Result<()> {
    crate::tools::prepare_terminals()?;
    let world = demo::world()?;
    demo::script(&world, 8);
    let terminal = world.terminal(100, demo::FLAGS);
    terminal.set_size(100, 120);
    terminal.type_line(BEDTIME);
    terminal.wait_for("1 Accept");
    terminal.keys(&["1"]);
    terminal.wait_for("Work ended");
    terminal.type_line("/nightshift report");
    terminal.wait_for("Files");
    // From the first prompt down, with the empty middle of the window closed up.
    let plain = terminal.screen();
    let coloured = terminal.screen_with_colours();
    let mut rows: Vec<_> = plain.lines().zip(coloured.lines()).skip_while(|(row, _)| !row.contains(BEDTIME)).collect();
    rows.dedup_by(|a, b| a.0.is_empty() && b.0.is_empty());
    let screen: String = rows.iter().map(|(_, row)| format!("{row}\n")).collect();

    let picture = testkit::workspace().join("docs/takeover.svg");
    std::fs::write(&picture, anstyle_svg::Term::new().render_svg(&screen))?;
    println!("{}", picture.display());
    Ok(())
}
