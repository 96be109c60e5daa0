//! Asking a teammate, and deciding on what teammates ask.

use room::Member;
use room::api::{Ask, Decide, Message};
use room::text::{line, visible};

#[derive(clap::Subcommand)]
pub(crate) enum Decision {
    /// Give a request to your agent, with your next prompt in this repository
    Accept { id: String },
    /// Delete a request
    Decline { id: String },
}

pub(super) async fn ask(member: &Member, to: String, text: String) -> anyhow::Result<()> {
    // This takes the sender's name if it is new.
    member.inbox().await?;
    let sent =
        member.client.call(Ask { developer: member.membership.developer.clone(), to, text, reply_to: None }).await?;
    println!("It waits in the inbox of {}. Nothing runs until they accept it.", line(&sent.to, 200));
    Ok(())
}

pub(super) async fn run(member: &Member, decision: Option<Decision>) -> anyhow::Result<()> {
    let (id, accept) = match decision {
        Some(Decision::Accept { id }) => (id, true),
        Some(Decision::Decline { id }) => (id, false),
        None => return list(member).await,
    };
    let message = member.client.call(Decide { developer: member.membership.developer.clone(), id, accept }).await?;
    if accept {
        println!("{}\nAccepted. Your agent gets it with your next prompt in this repository.", shown(&message));
    } else {
        println!("Deleted.");
    }
    Ok(())
}

async fn list(member: &Member) -> anyhow::Result<()> {
    let (messages, may_ask) = member.inbox().await?;
    let waiting: Vec<_> = messages.iter().filter(|message| !message.is_accepted).map(shown).collect();
    match (waiting.is_empty(), may_ask) {
        (true, true) => println!("No request is waiting."),
        (true, false) => println!("No request is waiting. This room has asking turned off."),
        _ => println!(
            "{}\n`nightshift room inbox accept <id>` gives one to your agent; `decline <id>` deletes it.",
            waiting.join("\n")
        ),
    }
    Ok(())
}

/// Every line of the text is marked, so that none can pass for a heading.
fn shown(message: &Message) -> String {
    let text: String = visible(&message.text).lines().map(|line| format!("  > {line}\n")).collect();
    let when = room::ago(jiff::Timestamp::now().duration_since(message.created_at).as_mins());
    let kind = if message.depth > 1 { "a reply from" } else { "from" };
    format!("{}, {kind} {}, {when}\n{text}", line(&message.id, 40), line(&message.from, 200))
}
