//! Each of the screen's actions, as a command.

use std::time::Duration;

use super::decide::{Controls, Decider};
use super::items::{self, Work};
use crate::features::grammar::{Decide, Typed};
use crate::features::jobs;
use crate::request::Exchange;

pub(crate) async fn command(
    controls: &Controls<'_>,
    exchange: &Exchange,
    command: Decide,
    typed: Typed<'_>,
) -> anyhow::Result<()> {
    exchange.known()?;
    let decider = Decider { controls: *controls, situation: exchange, delay: Duration::ZERO };
    let named = async |command: &str, id: Option<String>| items::named(exchange, command, id.as_deref()).await;
    let changes_files = matches!(command, Decide::Keep { .. } | Decide::Drop { .. } | Decide::Back(_));
    let text = match command {
        Decide::Keep { id: Some(id) } if id.eq_ignore_ascii_case("all") => decider.keep_all().await?,
        Decide::Keep { id } => decider.keep(&named("keep", id).await?).await?,
        Decide::Drop { id, paths } => {
            let (paths, is_confirmed) = without_confirm(typed.text(&paths.words));
            decider.drop(&named("drop", id).await?, paths, is_confirmed).await?
        }
        Decide::Continue { id, text } => {
            decider.send_back(&named("continue", Some(id)).await?, typed.text(&text.words)).await?
        }
        Decide::Resolve { id } => decider.resolve(&named("resolve", id).await?).await?,
        Decide::Move { id, place } => decider.move_to(&named("move", Some(id)).await?, place.get() - 1).await?,
        Decide::Back(text) => {
            let (names, is_confirmed) = without_confirm(typed.text(&text.words));
            anyhow::ensure!(names.len() <= 1, "Nothing was done, since `back` takes one id at most.");
            decider.take_back(names.first().map(String::as_str), is_confirmed).await?
        }
    };
    if changes_files {
        exchange.reply.share(text).await;
    } else {
        exchange.reply.result(text).await;
    }
    Ok(())
}

/// The words of `typed`, and whether `confirm` was among them.
fn without_confirm(typed: &str) -> (Vec<String>, bool) {
    let words = shlex::split(typed).unwrap_or_else(|| typed.split_whitespace().map(Into::into).collect());
    let is_confirmed = words.iter().any(|word| word == "confirm");
    // The message box completes a path after an @.
    let others =
        words.iter().filter(|word| *word != "confirm").map(|word| word.strip_prefix('@').unwrap_or(word).into());
    (others.collect(), is_confirmed)
}

pub(crate) async fn result(exchange: &Exchange, id: Option<&str>) -> anyhow::Result<()> {
    let item = items::named(exchange, "result", id).await?;
    if let Work::Job(job) = item.work {
        return jobs::result(exchange, *job).await;
    }
    let mut diff = String::new();
    for file in &item.files {
        diff += &item.diff_of(exchange, &file.name).await?;
    }
    let place = exchange.show(&item.title, "changes.diff", &diff).await;
    exchange.reply.result(format!("{} {}: {}. {place}", item.name, item.verdict, item.title)).await;
    Ok(())
}

pub(crate) async fn cancel(controls: &Controls<'_>, exchange: &Exchange, id: Option<&str>) -> anyhow::Result<()> {
    let item = items::named(exchange, "cancel", id).await?;
    let text = match &item.work {
        Work::Job(job) if job.is_waiting() => {
            Decider { controls: *controls, situation: exchange, delay: Duration::ZERO }
                .drop(&item, Vec::new(), false)
                .await?
        }
        Work::Job(job) => jobs::cancel(&exchange.services.jobs, job).await?,
        Work::InPlace(_) => anyhow::bail!("That is a request in a chat. Esc stops it there."),
    };
    exchange.reply.result(text).await;
    Ok(())
}
