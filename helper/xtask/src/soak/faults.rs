//! What can go wrong in a turn.

use testkit::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    Kill(Victim),
    Freeze(Victim),
    /// Claude Code is stopped for two seconds, as by Ctrl+Z.
    SuspendHost,
    /// Every process is stopped for 13 seconds, as by the machine's sleep.
    SuspendAll,
    /// Codex's backend is overloaded for some seconds.
    Outage,
    /// A model's answer breaks off, or its server is overloaded.
    BreakStream,
    Esc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Victim {
    Host,
    Helper,
    Call,
    Supervisor,
    Codex,
    Bridge,
}

impl Fault {
    pub(super) fn random(random: &mut fastrand::Rng) -> Self {
        use Victim::{Bridge, Call, Codex, Helper, Host, Supervisor};
        let victim = [Helper, Helper, Call, Call, Supervisor, Codex, Codex, Bridge][random.usize(..8)];
        match random.u8(..24) {
            0..10 => Self::Kill(victim),
            10..13 => Self::Freeze(victim),
            13 | 14 => Self::Kill(Host),
            15 => Self::SuspendHost,
            16 | 17 => Self::BreakStream,
            18 | 19 => Self::Esc,
            20 => Self::SuspendAll,
            _ => Self::Outage,
        }
    }

    /// Whether the turn must be answered all the same.
    pub(super) fn is_survived(self) -> bool {
        !matches!(self, Self::Esc | Self::Kill(Victim::Host))
    }
}

impl Victim {
    pub(super) fn find(self, world: &World, host: u32) -> Option<u32> {
        let is_codex = |command: &str| command.contains(" app-server ") || command.contains(" exec --json ");
        let is_it = |command: &str| match self {
            Self::Host => false,
            Self::Helper => command.ends_with("nightshift serve"),
            Self::Call => command.contains("nightshift call "),
            Self::Supervisor => command.contains("nightshift supervise ") && is_codex(command),
            Self::Codex => is_codex(command) && !command.contains(" supervise "),
            Self::Bridge => command.contains("nightshift bridge "),
        };
        let found = || world.processes().into_iter().find(|process| is_it(&process.command)).map(|process| process.pid);
        (self == Self::Host).then_some(host).or_else(found)
    }
}
