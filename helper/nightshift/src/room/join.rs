//! Joining a room and leaving it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::builder::BoolishValueParser;
use config::Environment;
use handoff::text::{len, line};
use room::{Checkout, Error, Membership, Team};

use super::hosts;
use super::rooms::stored_rooms;

/// What is left out stays as it is.
#[derive(clap::Args)]
pub(crate) struct Options {
    /// Your name in the room [default: Git's user.email]
    #[arg(long)]
    name: Option<String>,
    /// A team's server [default: a room on this machine]
    #[arg(long)]
    url: Option<String>,
    /// The team's token. NIGHTSHIFT_ROOM_TOKEN keeps it off the command line
    #[arg(long)]
    token: Option<String>,
    /// Go back to a room on this machine
    #[arg(long, conflicts_with_all = ["url", "token"])]
    local: bool,
    /// Stop an edit once when it meets another's [default: off]
    #[arg(long, value_name = "on|off", num_args = 0..=1, default_missing_value = "on", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    strict: Option<bool>,
    /// Share the first 500 characters of each prompt [default: on]
    #[arg(long, value_name = "on|off", num_args = 0..=1, default_missing_value = "on", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    hints: Option<bool>,
    /// Also tell of edits to other files in the same folder [default: off]
    #[arg(long, value_name = "on|off", num_args = 0..=1, default_missing_value = "on", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    nearby: Option<bool>,
    /// Report commits too, through a post-commit hook
    #[arg(long)]
    git_hook: bool,
}

impl Options {
    async fn applied(
        self,
        environment: &Environment,
        checkout: &Checkout,
        old: Membership,
    ) -> anyhow::Result<Membership> {
        let named =
            self.name.or(Some(old.developer)).filter(|name| !name.is_empty()).or(environment.room.developer.clone());
        let developer = match named {
            Some(name) => name,
            None => {
                checkout.git(&["config", "user.email"]).await.context("Git has no user.email. Give your --name.")?
            }
        };
        let developer = developer.trim().trim_start_matches('@').to_owned();
        ensure!((1..=200).contains(&len(&developer)), "A name has 1 to 200 characters. Give another --name.");

        let (old_url, old_token) = old.team.map(|team| (team.url, team.token)).unzip();
        let url = self.url.or(old_url.clone()).or(environment.room.url.clone()).filter(|_| !self.local);
        // One server's token is not sent to another.
        let token = self.token.clone().or(environment.room.token.clone()).or(old_token.filter(|_| url == old_url));
        let team = match (url, token) {
            (Some(url), Some(token)) => Some(Team::new(&url, &token)?),
            (Some(_), None) => bail!("A team's room needs its --token. Get it from whoever runs the server."),
            (None, _) if self.token.is_some() => bail!("A token needs its server. Give the --url."),
            (None, _) => None,
        };
        Ok(Membership {
            repository: checkout.repository.clone(),
            developer,
            team,
            strict: self.strict.unwrap_or(old.strict),
            withholds_hints: self.hints.map_or(old.withholds_hints, |hints| !hints),
            nearby: self.nearby.unwrap_or(old.nearby),
        })
    }
}

pub(super) async fn join(environment: &Environment, options: Options) -> anyhow::Result<()> {
    let rooms = stored_rooms(environment);
    let checkout = Checkout::around(Path::new(".")).await?;
    let wants_git_hook = options.git_hook;
    let old = match rooms.membership(&checkout) {
        Err(Error::NotJoined) => Membership::default(),
        old => old?,
    };
    let membership = options.applied(environment, &checkout, old).await?;
    let member = rooms.member(checkout, membership)?;
    // A wrong address or token shows here, before anything is changed.
    let no_inbox = match member.inbox().await {
        Err(error @ Error::Refused { status: 403, .. }) => Some(error),
        Err(Error::Unreachable(cause)) => {
            bail!("The server cannot be reached ({cause}). Check the --url, and that it runs.")
        }
        inbox => inbox.map(|_| None)?,
    };
    let notes = hosts::add(environment).await?;
    rooms.save(&member.membership)?;

    println!("{}", summary(&member.membership));
    for note in &notes {
        println!("{note}");
    }
    if let Some(error) = &no_inbox {
        println!("{error}");
    }
    if member.membership.team.as_ref().is_some_and(Team::is_exposed) {
        println!(
            "warning: this is plain HTTP, so the network can read the token and your tasks. Ask for an https address."
        );
    }
    if wants_git_hook {
        println!("{}", add_git_hook(environment, &member.checkout).await?);
    }
    Ok(())
}

pub(super) async fn leave(environment: &Environment) -> anyhow::Result<()> {
    let repository = Checkout::around(Path::new(".")).await?.repository;
    let had_joined = take_out(environment, &repository)?;
    let others = stored_rooms(environment).all();
    if others.is_empty() {
        report_leaving(hosts::remove(environment).await? || had_joined);
        return Ok(());
    }
    println!("This repository is in no room. The hooks stay for these, until `nightshift room leave --all`:");
    for other in &others {
        println!("  {}", line(&other.repository.to_string_lossy(), 300));
    }
    Ok(())
}

/// Returns whether there was anything to leave.
pub(crate) async fn leave_all(environment: &Environment) -> anyhow::Result<bool> {
    let mut had_joined = false;
    for membership in stored_rooms(environment).all() {
        had_joined |= take_out(environment, &membership.repository)?;
    }
    Ok(hosts::remove(environment).await? || had_joined)
}

pub(super) fn report_leaving(had_joined: bool) {
    println!(
        "{}",
        if had_joined { "You have left, and the hooks and tools are removed." } else { "You are in no room." }
    );
}

fn take_out(environment: &Environment, repository: &Path) -> anyhow::Result<bool> {
    let (file, script) = git_hook(environment, repository)?;
    if store::read_text(&file).is_ok_and(|text| text == script) {
        std::fs::remove_file(&file)
            .with_context(|| format!("{} cannot be removed. Delete it yourself", file.display()))?;
    }
    Ok(stored_rooms(environment).remove(repository)?)
}

/// The hook's file, and all that we would put in it.
pub(super) fn git_hook(environment: &Environment, repository: &Path) -> anyhow::Result<(PathBuf, String)> {
    Ok((
        repository.join("hooks/post-commit"),
        format!("#!/bin/sh\n{}\n", super::program::hook_command(environment, "git")?),
    ))
}

/// A hook that is there already is the user's, and a hooks folder of their own may be tracked. Neither is touched.
async fn add_git_hook(environment: &Environment, checkout: &Checkout) -> anyhow::Result<String> {
    let (file, script) = git_hook(environment, &checkout.repository)?;
    let folders = checkout.git(&["config", "--show-scope", "--get-all", "core.hooksPath"]).await.unwrap_or_default();
    let is_redirected = folders.lines().any(|line| !line.starts_with("command"));
    if is_redirected || (file.symlink_metadata().is_ok() && store::read_text(&file).ok().as_ref() != Some(&script)) {
        let command = super::program::hook_command(environment, "git")?;
        return Ok(format!(
            "Git: you have hooks of your own. To report commits, add this line to post-commit:\n  {command}"
        ));
    }
    store::write(&file, script.as_bytes())
        .and_then(|()| std::fs::set_permissions(&file, PermissionsExt::from_mode(0o755)))
        .with_context(|| format!("{} cannot be written. Correct its permissions", file.display()))?;
    Ok("Git: commits are reported.".to_owned())
}

pub(super) fn summary(membership: &Membership) -> String {
    let place = membership.team.as_ref().map_or("on this machine".to_owned(), |team| format!("at {}", team.url));
    let switch = |is_on| if is_on { "on" } else { "off" };
    format!(
        "This repository is in a room {place}, as {}. Hints are {}, strict is {}, nearby is {}.",
        line(&membership.developer, 200),
        switch(!membership.withholds_hints),
        switch(membership.strict),
        switch(membership.nearby)
    )
}
