//! `doctor --live`: each source does a small task in a scratch repository, through the real Claude Code.

mod abilities;
mod scratch;

use std::io::IsTerminal;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, ensure};
use config::settings::{Actions, Engine};
use config::{Environment, Settings};
use handoff::ledger::Tokens;
use handoff::text::{count, line};

use self::abilities::{ABILITIES, Ability};
use self::scratch::Scratch;
use super::finding::{Finding, found};
use crate::hosts::claude::Claude;
use crate::hosts::plugin::VERSION;

/// A model that fails the first this many tasks is not worth spending more on.
const GIVE_UP_AFTER: usize = 2;

pub(super) async fn run(
    environment: &Environment,
    settings: &Settings,
    claude: &Claude<'_>,
    plugin: &Path,
    has_codex: bool,
) -> Finding {
    let plan = (settings.use_plan && has_codex).then(|| (None, "Codex, on its own login".to_owned()));
    let fallbacks = settings.fallbacks.iter().enumerate().map(|(at, it)| (Some(at), format!("The fallback {it}")));
    let sources: Vec<_> = plan.into_iter().chain(fallbacks).collect();
    println!(
        "\nThe trial gives {} small tasks to {}, in a scratch repository.\n\
         For each that takes about a minute, 15 requests and 300,000 tokens, most of them cached.\n\
         Your Claude plan is not used, and none of your projects is sent.",
        ABILITIES.len(),
        count(sources.len(), "source"),
    );
    if std::io::stdin().is_terminal() {
        println!("Press Enter to start, or Ctrl+C to stop.");
        let typed = std::io::stdin().read_line(&mut String::new())?;
        ensure!(typed > 0, "It was not started.");
    }

    let system = std::env::consts::OS;
    let processor = std::env::consts::ARCH;
    let mut log = format!("Nightshift {VERSION}, Claude Code {}, {system} on {processor}\n", claude.version);
    let mut failed = Vec::new();
    let codex_has_own_tools = settings.actions == Actions::Sandbox || settings.engine == Engine::Exec;
    for (fallback, name) in &sources {
        println!("\n{name}");
        let is_codex = fallback.and_then(|at| settings.fallbacks.get(at)).is_none_or(|it| it.server.is_none());
        let scratch = Scratch::new(environment, claude, plugin, *fallback, is_codex && codex_has_own_tools).await;
        let mut scratch = scratch.context("Its scratch repository cannot be made")?;
        if !try_source(&mut scratch, is_codex).await {
            failed.push(name.as_str());
        }
        log += &format!("\n# {name}\n{}", scratch.into_log());
    }
    let file = environment.state.join("trial.log");
    let log = handoff::mask::secrets(&log).replace(&*environment.home.to_string_lossy(), "~");
    store::write(&file, log.as_bytes()).with_context(|| format!("Its log cannot be saved to {}", file.display()))?;
    ensure!(failed.is_empty(), "Not passed: {}. The log for a bug report is {}", failed.join("; "), file.display());
    found((), format!("passed. Its log is {}", file.display()))
}

/// Whether the source has every ability.
async fn try_source(scratch: &mut Scratch<'_>, is_codex: bool) -> bool {
    let mut passed = 0;
    for (tried, Ability { name, prompt, judge }) in ABILITIES.iter().enumerate() {
        if *prompt == abilities::COMMIT && scratch.has_own_tools {
            println!("note  {name:<15} Not tried: with its own tools, Codex must ask you before it commits.");
            passed += 1;
            continue;
        }
        let began = Instant::now();
        let (answer, Tokens { input, cached, output }) = scratch.ask(prompt).await;
        let finding = answer.as_ref().map_err(String::as_str).and_then(|answer| judge(scratch, answer));
        let (verdict, why) = finding.map_or_else(|why| ("FAIL", why), |()| ("ok", ""));
        let seconds = began.elapsed().as_secs_f64();
        let tokens = input.saturating_add(output);
        let row = format!(
            "{verdict:<5} {name:<15} {seconds:>5.1} s {tokens:>7} tokens ({cached} cached)  {}",
            line(why, 600)
        );
        println!("{}", row.trim_end());
        scratch.note(&row);
        passed += usize::from(finding.is_ok());
        if answer.is_err() {
            break;
        }
        if passed == 0 && tried + 1 == GIVE_UP_AFTER {
            match scratch.has_own_tools {
                _ if !is_codex => println!("This model cannot use Claude Code's tools. Choose another."),
                true => println!("This model cannot use Codex's tools. Choose another."),
                false => println!(
                    "This model cannot use Claude Code's tools. With `actions = \"sandbox\"` in your settings it gets\n\
                     Codex's own instead, and your hooks no longer see what it does. Set that, and try again."
                ),
            }
            break;
        }
    }
    passed == ABILITIES.len()
}
