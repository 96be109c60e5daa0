//! Why a stand-in cannot go on, sorted by what is to be done about it.

use jiff::Timestamp;

#[derive(Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: Setback,
    /// For the user: the cause and the next step.
    pub message: String,
    pub fault: Fault,
}

/// Where a failure lies, for a caller that is a program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// With this machine: a program is missing, or a setting holds the run back.
    Setup,
    /// With the user's login, plan or cap.
    Account,
    /// The model has given no answer.
    Silence,
    /// With the provider. Only such a message may hold words from outside.
    Provider,
}

impl Failure {
    pub fn of(self, fault: Fault) -> Self {
        Self { fault, ..self }
    }
}

/// A provider's message may quote the chat, so the log gets only the kind.
impl std::fmt::Debug for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.kind.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setback {
    /// An overload, an outage or a lost network. Its thread is whole, and it is asked again.
    Passing,
    /// The same, and its server has asked not to be tried before this time.
    Throttled { until: Timestamp },
    /// Its process has died or frozen. It is asked again, in a new thread.
    Died,
    /// Its thread is gone, or no longer its own.
    Forgot,
    /// Its server does not take the login, or knows no such model. That too is often a spell which passes.
    Denied,
    /// Its server turns the request down or answers it with nothing, for a reason that is not known.
    Refused,
    /// Its context has no more room.
    Full,
    /// Something in the thread is at fault, and would be again.
    Flawed(Flaw),
    /// It cannot do this request, however that is put. It may do others.
    Unfit,
    /// Its plan or its money is used up, until this reset if one is known.
    Spent { until: Option<Timestamp> },
    /// It lacks something on this machine, such as its program or its login. Nothing was sent.
    Unusable,
    /// No source could do better.
    Fatal,
}

/// What a new thread is to do without.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    /// An image or a document that the server does not take.
    Image,
    /// Words that the provider's policy or filter stops.
    Content,
    /// The model's own way, on which it gets no further.
    Loop,
}

impl Setback {
    pub fn because(self, message: impl ToString) -> Failure {
        Failure { kind: self, message: message.to_string(), fault: Fault::Provider }
    }
}
