//! The README's picture: the real terminal with the demo's takeover and its report.

use anyhow::Result;

use crate::demo::{self, PROMPTS};

pub(crate) fn run() -> Result<()> {
    crate::tools::prepare_terminals()?;
    let world = demo::world()?;
    demo::script(&world, 2 * 60 * 60);
    let terminal = world.terminal(90, &[]);
    for (prompt, answer) in PROMPTS.iter().zip(["It prints", "and it passed"]) {
        terminal.type_line(prompt);
        terminal.wait_for(answer);
        terminal.wait_until_gone("esc to interrupt");
    }
    terminal.type_line("/nightshift report");
    terminal.wait_for("Codex says:");
    // From the first prompt down, with the empty middle of the window closed up.
    let plain = terminal.screen();
    let coloured = terminal.screen_with_colours();
    let mut rows: Vec<_> =
        plain.lines().zip(coloured.lines()).skip_while(|(row, _)| !row.contains(PROMPTS[0])).collect();
    rows.dedup_by(|a, b| a.0.is_empty() && b.0.is_empty());
    let screen: String = rows.iter().map(|(_, row)| format!("{row}\n")).collect();

    let picture = testkit::workspace().join("docs/takeover.svg");
    std::fs::write(&picture, anstyle_svg::Term::new().render_svg(&screen))?;
    println!("{}", picture.display());
    Ok(())
}
