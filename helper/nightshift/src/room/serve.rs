//! Running a team's server, and looking after its rooms.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::builder::BoolishValueParser;
use config::Environment;
use room::Db;
use room::server::{Folder, Server};
use tokio::signal::unix::{SignalKind, signal};

use super::rooms::stored_rooms;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Serve rooms to a team. The first start makes one, and prints its token
    Serve {
        /// Anything but loopback belongs behind a TLS proxy
        #[arg(long, default_value = "127.0.0.1:7717")]
        listen: SocketAddr,
        /// The requests that each room takes in a minute
        #[arg(long, default_value_t = 30_000)]
        rate: u32,
        #[command(flatten)]
        data: Data,
    },
    /// Make another room for the server, and print its token
    Create(Data),
    /// Turn asking on or off, for this repository's local room or for one of the server's
    Asking {
        #[arg(value_name = "on|off", action = clap::ArgAction::Set, value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        is_allowed: bool,
        #[command(flatten)]
        room: Which,
    },
    /// Free a name whose key is lost, and delete its inbox
    Forget {
        name: String,
        #[command(flatten)]
        room: Which,
    },
}

#[derive(clap::Args)]
pub(crate) struct Data {
    /// The folder of the server's rooms [default: in Nightshift's state]
    #[arg(long)]
    data: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Which {
    /// The token of one of the server's rooms
    #[arg(long)]
    token: Option<String>,
    #[command(flatten)]
    data: Data,
}

impl Data {
    fn folder(self, environment: &Environment) -> Folder {
        Folder(self.data.unwrap_or_else(|| environment.state.join("served")))
    }
}

impl Which {
    async fn open(self, environment: &Environment) -> anyhow::Result<Db> {
        if let Some(token) = self.token {
            return Ok(self.data.folder(environment).open(token.trim())?);
        }
        let member = super::member(environment, Path::new(".")).await?;
        ensure!(member.membership.team.is_none(), "This room is on a server. Run this there, with --token.");
        Ok(stored_rooms(environment).local_room(&member.checkout)?)
    }
}

pub(super) async fn run(environment: &Environment, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve { listen, rate, data } => serve(data.folder(environment), listen, rate).await?,
        Command::Create(data) => println!("{}", data.folder(environment).create()?),
        Command::Asking { is_allowed, room } => {
            room.open(environment).await?.allow_asking(is_allowed)?;
            println!("Asking is {}.", if is_allowed { "on" } else { "off" });
        }
        Command::Forget { name, room } => {
            let was_taken = room.open(environment).await?.forget(name.trim_start_matches('@'))?;
            ensure!(was_taken, "The room has no member of that name. Give the whole name.");
            println!("The name is free.");
        }
    }
    Ok(())
}

async fn serve(folder: Folder, address: SocketAddr, rate: u32) -> anyhow::Result<()> {
    let listener = tokio::net::TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("{address} cannot be used. Choose another with --listen"))?;
    let mut terminate = signal(SignalKind::terminate())?;
    let url = format!("http://{}", listener.local_addr()?);
    if folder.rooms().next().is_none() {
        println!(
            "Made a room. Its token is shown only now:\n  nightshift room join --url {url} --token {}",
            folder.create()?
        );
    }
    if !address.ip().is_loopback() {
        eprintln!("warning: this is plain HTTP. Without a TLS proxy, the network can read every token and task.");
    }
    println!("Serving {} at {url}", folder.0.display());
    tokio::select! {
        never = Server::new(folder, rate, |error| eprintln!("error: {error}")).run(listener) => match never {},
        _ = terminate.recv() => Ok(()),
    }
}
