//! `/nightshift` and `/codex`. None of them needs Claude.

use anyhow::{Context as _, ensure};
use handoff::text::{as_prompt, len};
use machines::chat::{Input, Private};
use machines::night;
use protocol::{CheckedCall, Event};

use super::board::{self, Controls, Screen};
use super::grammar::{Ask, Call, Change, Command, Job, Look, Night, Permit, Set, Typed};
use super::talk::Talk;
use super::{bedtime, diff, front_door, grants, help, inspect, jobs, morning, queue, reviews, settings, undo};
use crate::night::NightWatch;
use crate::owner::Owner;
use crate::request::{Exchange, Situation};
use crate::services::{Occasion, Services};

pub(crate) async fn nightshift(
    exchange: &Exchange,
    controls: &Controls<'_>,
    talk: &Talk,
    screen: &Screen,
    args: &str,
    checked: &[CheckedCall],
) -> anyhow::Result<()> {
    let typed = Typed(if args.trim().is_empty() { "status" } else { args });
    let command = typed.parse()?;
    let Controls { owner, night } = *controls;
    let home = &exchange.at_home();
    if matches!(
        command,
        Command::Look(Look::Report)
            | Command::Night(Night::Morning)
            | Command::Change(Change::Diff(_) | Change::Undo(_))
    ) {
        night.send(night::Input::UserLooked);
    }
    let output = match command {
        Command::Look(Look::Status) => front_door::show(exchange, &owner.status(), night).await,
        Command::Look(Look::Report) => morning::report(&home.services, &home.record, &home.scene.project).await,
        Command::Night(Night::Morning) => screen.open_morning(home).await?,
        Command::Night(Night::Queue(text)) if text.words.is_empty() => screen.open_queue(home).await?,
        Command::Night(Night::Queue(text)) => queue::add(home, night, typed.text(&text.words)).await?,
        Command::Decide(decide) => return board::command(controls, home, decide, typed).await,
        Command::Night(Night::Bedtime(text)) => {
            return bedtime::bedtime(exchange, night, typed.text(&text.words), checked).await;
        }
        Command::Look(Look::Notify { .. }) => test_notify(&exchange.services).await?,
        Command::Look(Look::Notes) => inspect::notes(exchange)?,
        Command::Look(Look::Preview(text)) => inspect::preview(exchange, typed.text(&text.words)).await?,
        Command::Look(Look::Open) => inspect::open(exchange).await?,
        Command::Look(Look::Help { all }) => help::help(all.is_some()),
        Command::Set(Set::Resume(value)) if value.words.join(" ").eq_ignore_ascii_case("now") => {
            resume_now(home, owner, night).await?
        }
        Command::Set(set) => change_setting(exchange, set).await?,
        Command::Change(Change::Diff(text)) => diff::show(exchange, typed.text(&text.words)).await?,
        Command::Change(Change::Undo(text)) => return undo::undo(exchange, owner, typed.text(&text.words)).await,
        Command::Change(Change::Verify(text)) => morning::set_check(exchange, typed.text(&text.words))?,
        Command::Change(Change::Redo) => {
            exchange.reply.share(undo::redo(exchange).await?).await;
            return Ok(());
        }
        Command::Permit(Permit::Allow(grant)) if grant.is_night() => bedtime::accept(exchange, night)?,
        Command::Permit(Permit::Deny(grant)) if grant.is_night() => bedtime::decline(night)?,
        Command::Permit(Permit::Allow(grant)) => grants::set(exchange, grant, true).await?,
        Command::Permit(Permit::Deny(grant)) => grants::set(exchange, grant, false).await?,
        Command::Job(Job::Review(review)) if review.focus.join(" ").eq_ignore_ascii_case("night") => {
            morning::review_night(&exchange.services, &exchange.record, owner).await?
        }
        Command::Job(Job::Review(review)) => {
            return reviews::review(exchange, &review, typed.text(&review.focus)).await;
        }
        Command::Job(Job::Jobs) => jobs::list(&home.services.jobs, &home.scene).await?,
        Command::Job(Job::Result { id }) => return board::result(home, id.as_deref()).await,
        Command::Job(Job::Cancel { id }) => return board::cancel(controls, home, id.as_deref()).await,
        Command::Call(Call::Talk { word }) => talk.control(exchange, owner, &word.unwrap_or_default())?,
        Command::Call(Call::Mute) => talk.control(exchange, owner, "mute")?,
        Command::Call(Call::Unmute) => talk.control(exchange, owner, "unmute")?,
        Command::Call(Call::End) => talk.control(exchange, owner, "end")?,
        Command::Call(Call::Work { who }) => talk.give_work_to(&who.unwrap_or_default())?,
    };
    exchange.reply.result(output).await;
    Ok(())
}

async fn change_setting(situation: &Situation, set: Set) -> anyhow::Result<String> {
    let key = <&str>::from(&set);
    match set {
        Set::Auto | Set::Codex | Set::Claude => settings::change(situation, "mode", key).await,
        Set::Mode(value)
        | Set::Model(value)
        | Set::Effort(value)
        | Set::Actions(value)
        | Set::Context(value)
        | Set::Reserve(value)
        | Set::Resume(value)
        | Set::Tools(value)
        | Set::Engine(value)
        | Set::Strip(value)
        | Set::Gate(value) => settings::change(situation, key, &value.words.join(" ")).await,
    }
}

async fn resume_now(situation: &Situation, owner: &Owner, night: &NightWatch) -> anyhow::Result<String> {
    let services = &situation.services;
    ensure!(
        owner.status().has_work != Some(true) || owner.status().is_resume_planned,
        "There is nothing to take up, since the work is going on. Esc stops it."
    );
    if queue::resume(situation, night).await? == Some(true) {
        return Ok("The list goes on now.".to_owned());
    }
    night.send(night::Input::UserResumed);
    owner.configure(services).await;
    owner.send(Input::ResumeNow).await;
    Ok("The work is taken up now.".to_owned())
}

async fn test_notify(services: &Services) -> anyhow::Result<String> {
    services.settings.get()?;
    let file = services.environment.settings.display();
    let call = services.call_user(Occasion::Test, "This is how Nightshift calls you.");
    let call = call.with_context(|| {
        format!("You have named no program to call you. Add notify = [\"program\", \"argument\"] to {file}.")
    })?;
    call.await.map_err(anyhow::Error::msg)?;
    Ok("Your `notify` program has run.".to_owned())
}

pub(crate) async fn codex(exchange: &Exchange, owner: &Owner, args: &str) -> anyhow::Result<()> {
    let Ask { options, prompt } = Typed(args).parse()?;
    let prompt = Typed(args).text(&prompt.words);
    ensure!(!prompt.is_empty() || !options.background, "Say what Codex is to do: /codex --background <task>");
    ensure!(!prompt.is_empty(), "Say what Codex is to answer: /codex <prompt>");
    ensure!(len(prompt) <= codex::MAX_PROMPT, codex::Error::TooLarge(len(prompt)));
    let pick = settings::pick(exchange, &options).await?;
    if options.background {
        exchange.reply.result(jobs::start_task(&exchange.at_home(), prompt, pick).await?).await;
    } else {
        let text = as_prompt(prompt.to_owned());
        owner.send(Input::Asked(Private(text.clone()), pick)).await;
        exchange.reply.send(Event::Submit { text, as_user: true }).await;
    }
    Ok(())
}
