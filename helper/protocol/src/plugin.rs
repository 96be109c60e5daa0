//! What the mod and `serve` say to each other. `hooks/protocol.ts` is generated from this file.

use std::path::PathBuf;

use handoff::limit;
use serde::{Deserialize, Serialize};

/// Raised whenever a mod and a helper from either side of a change could not work together.
pub const VERSION: u32 = 9;

/// Derives the wire traits for each type, and lists the types for the generator.
macro_rules! wire {
    ($($(#[$attribute:meta])* $direction:ident: pub $kind:ident $name:ident $body:tt)*) => {
        $(
            #[derive(Debug, $direction)]
            #[cfg_attr(test, derive(ts_rs::TS))]
            #[serde(rename_all = "camelCase")]
            $(#[$attribute])*
            pub $kind $name $body
        )*

        #[cfg(test)]
        fn declarations() -> Vec<String> {
            vec![$(<$name as ts_rs::TS>::decl(&ts_rs::Config::default())),*]
        }
    };
}

wire! {
    Deserialize: pub struct Call {
        pub scene: Scene,
        pub context: Option<Context>,
        pub request: Request,
    }

    /// What is cheap for the mod to know. It comes with every request.
    #[derive(Clone)]
    Deserialize: pub struct Scene {
        pub session: String,
        pub project: PathBuf,
        pub model: String,
        pub permission_mode: String,
        /// Whether anybody can see a question and answer it.
        pub attended: bool,
    }

    /// What is costly to gather. Without it, a request that needs it gets [`Event::NeedContext`].
    #[derive(Default)]
    Deserialize: pub struct Context {
        #[cfg_attr(test, ts(type = "readonly unknown[]"))]
        pub history: Vec<handoff::Row>,
        #[cfg_attr(test, ts(type = "{ typed: string[], isPartial: boolean, outputs: Record<string, string> }"))]
        pub authorship: handoff::Authorship,
        pub settings: HostSettings,
        /// Whether Claude could edit an ordinary project file without asking.
        pub edits_freely: bool,
        pub data_rules: Vec<String>,
        /// The main chat's tools. Few have a schema here.
        pub tools: Vec<HostTool>,
        /// What Claude would be sent, on hosts that show it.
        pub model_request: Option<ModelRequest>,
        /// Whether the host shows its requests at all.
        pub shows_requests: bool,
        /// The parts of Claude Code's own system prompt.
        pub prompt_sections: Vec<PromptSection>,
        /// Whether Claude could search the web without asking.
        pub searches_freely: bool,
        pub host_sandbox: SandboxState,
        pub shell_folder: PathBuf,
        /// The subagent whose history this is.
        pub agent: Option<Agent>,
    }

    /// Claude Code's settings, as it gives them.
    #[derive(Default)]
    Deserialize: pub struct HostSettings {
        pub files: Vec<SettingsFile>,
        /// Of all the files together.
        #[cfg_attr(test, ts(type = "unknown"))]
        pub enabled_plugins: serde_json::Value,
        #[cfg_attr(test, ts(type = "unknown"))]
        pub sandbox: serde_json::Value,
        /// The rules and the further folders that hold just now, on hosts that say.
        #[cfg_attr(test, ts(type = "unknown"))]
        pub in_force: serde_json::Value,
    }

    Deserialize: pub struct SettingsFile {
        pub source: String,
        #[cfg_attr(test, ts(type = "unknown"))]
        pub permissions: serde_json::Value,
        #[cfg_attr(test, ts(type = "unknown"))]
        pub hooks: serde_json::Value,
    }

    /// What has decided on a call, other than the permission mode.
    #[derive(Clone, PartialEq)]
    #[serde(tag = "kind", content = "name")]
    Deserialize: pub enum Decider {
        Rule(String),
        Hook(String),
        Setting(String),
        Plugin(String),
        Organization,
    }

    #[derive(Clone)]
    Deserialize: pub struct HostTool {
        pub name: String,
        #[serde(default)]
        pub description: String,
        #[serde(default, rename = "input_schema")]
        #[cfg_attr(test, ts(type = "unknown", optional))]
        pub input_schema: Option<serde_json::Value>,
    }

    Deserialize: pub struct ModelRequest {
        pub system: Vec<String>,
        pub tools: Vec<HostTool>,
        /// Its `model`, `max_tokens`, `thinking`, `output_config`, `context_management` and `cache_control`.
        #[cfg_attr(test, ts(type = "unknown"))]
        pub options: serde_json::Value,
        /// Its `anthropic-beta` header.
        pub betas: String,
    }

    Deserialize: pub struct PromptSection {
        pub id: String,
        pub text: String,
    }

    #[derive(Clone)]
    Deserialize: pub struct Agent {
        pub description: String,
        /// Where it works, on hosts that say.
        pub folder: Option<PathBuf>,
    }

    /// One model request of the host's.
    #[derive(Clone)]
    Deserialize: pub struct StepId {
        /// Counts the mod's steps, so that one that arrives late can be told.
        pub number: u32,
        pub turn: String,
        pub index: u32,
        pub agent: Option<String>,
        pub model: String,
        /// The subagent is one that [`Event::Spawn`] has started.
        pub is_brief: bool,
    }

    /// Claude Code's own sandbox.
    #[derive(Clone, Copy, Default, PartialEq)]
    Deserialize: pub enum SandboxState {
        #[default]
        Off,
        /// The settings ask for it, and this host cannot say whether it works.
        Unconfirmed,
        Confirmed,
    }

    /// A call that the host is to make for Codex.
    #[derive(Clone)]
    Serialize: pub struct HostCall {
        pub id: String,
        pub name: String,
        #[cfg_attr(test, ts(type = "Record<string, unknown>"))]
        pub input: serde_json::Value,
        /// The helper is to hear of it even if the host allows it.
        pub needs_ruling: bool,
        /// It is part of a patch, so its text is to be written as it stands.
        pub is_of_patch: bool,
        /// How long a question about it may wait.
        pub timeout_ms: u32,
        /// What Codex reads after that time.
        pub unanswered: String,
        /// Stands beside a dialog about it, before the time at which that is declined. Nothing with nobody to ask.
        pub byline: Option<String>,
    }

    #[derive(Clone, Copy, PartialEq)]
    Deserialize: pub enum Decision {
        Allow,
        Ask,
        Deny,
    }

    /// What the host thinks of a call, before the mode settles an `ask`.
    #[derive(Clone)]
    Deserialize: pub struct HostVerdict {
        pub decision: Decision,
        pub by: Option<Decider>,
        pub reason: String,
    }

    /// What became of the PreToolUse hooks that a model has to judge.
    #[derive(Clone, Copy, PartialEq)]
    Deserialize: pub enum Gates {
        /// Each has had its verdict, or there is none.
        Judged,
        Unjudged,
        /// This host does not show their requests.
        Unseen,
    }

    Deserialize: pub struct Appeal {
        pub id: String,
        pub agent: Option<String>,
        pub tool: String,
        /// As the user's hooks have left it.
        #[cfg_attr(test, ts(type = "Record<string, unknown>"))]
        pub input: serde_json::Value,
        pub shell_folder: PathBuf,
        pub verdict: HostVerdict,
        /// In answer to [`Event::NeedVerdicts`].
        pub part_verdicts: Option<Vec<HostVerdict>>,
        pub gates: Gates,
    }

    #[serde(tag = "type", rename_all_fields = "camelCase")]
    Serialize: pub enum Ruling {
        /// The host does as it would for Claude.
        Host,
        /// The user is asked this. With `refuses_if_alone`, the call is denied at once where nobody can be.
        Ask { question: String, refuses_if_alone: bool },
        /// The call runs with no question. `wrapped` is the input that runs it in Codex's sandbox.
        Run {
            #[cfg_attr(test, ts(type = "Record<string, unknown> | null"))]
            wrapped: Option<serde_json::Value>,
            proviso: Proviso,
        },
    }

    #[derive(Clone, Copy)]
    Serialize: pub enum Proviso {
        None,
        /// Only if the host holds that the call changes nothing.
        OnlyReads,
        /// Only if no PermissionRequest hook answers.
        AfterPermissionHooks,
    }

    /// Words about a call, which come back in its [`Verdict`].
    #[derive(Clone, Default, Deserialize)]
    Serialize: pub struct Advice {
        /// For the user, if the call is declined.
        pub remedy: String,
        /// For Codex, once its command has run in the sandbox.
        pub hints: Vec<Hint>,
        /// For Codex, if the call is declined: why Nightshift has put it to the user.
        pub concern: Option<String>,
        pub try_inside: TryInside,
    }

    #[derive(Clone, Deserialize)]
    Serialize: pub struct Hint {
        pub sign: Sign,
        pub text: String,
    }

    /// What shows that a hint is due.
    #[derive(Clone, Deserialize)]
    Serialize: pub enum Sign {
        Always,
        Failure,
        /// The output has one of these. A pipe may hide that the command has failed.
        Says(Vec<String>),
    }

    /// When a command that has asked to leave the sandbox is run inside it instead.
    #[derive(Clone, Copy, Default, Deserialize, PartialEq)]
    Serialize: pub enum TryInside {
        #[default]
        Never,
        IfUnanswered,
        /// Nobody is there to answer.
        IfDeclined,
    }

    #[derive(Clone, PartialEq)]
    Serialize: pub struct ProposedCall {
        pub tool: String,
        #[cfg_attr(test, ts(type = "Record<string, unknown>"))]
        pub input: serde_json::Value,
    }

    Deserialize: pub struct CheckedCall {
        pub tool: String,
        #[cfg_attr(test, ts(type = "Record<string, unknown>"))]
        pub input: serde_json::Value,
        pub verdict: HostVerdict,
    }

    /// How the host has dealt with a [`HostCall`].
    #[derive(Clone, Default)]
    Deserialize: pub struct Verdict {
        pub id: String,
        /// Nothing if the call never came that far.
        pub decision: Option<Decision>,
        pub by: Option<Decider>,
        pub advice: Option<Advice>,
        pub timed_out: bool,
        /// The host has moved its command to the background.
        pub went_on: bool,
        /// Its command has ended with the status 1, which the host takes for no error, as with `grep`.
        pub is_excused: bool,
    }

    #[derive(Clone, Copy, PartialEq)]
    Deserialize: pub enum Ending {
        Answered,
        Interrupted,
        Failed,
    }

    /// What the main lane has done last.
    #[serde(tag = "type", rename_all_fields = "camelCase")]
    Deserialize: pub enum Activity {
        Began,
        Ended {
            ending: Ending,
            answer: String,
            /// The host's word for the error that has ended it.
            error: Option<String>,
            transcript: Option<PathBuf>,
            /// A Stop hook, such as a goal's, has given a reason to let it end.
            was_judged: bool,
            /// The host's word for the kind of each task in the background.
            tasks: Vec<String>,
            has_wake_ups: bool,
        },
    }

    /// Where a call is made.
    Deserialize: pub struct Place {
        pub project: PathBuf,
        pub shell_folder: PathBuf,
        pub is_subagents: bool,
    }

    /// A call of Claude's in a night. Its times are in Unix milliseconds.
    Deserialize: pub struct ClaudesCall {
        pub tool: String,
        #[cfg_attr(test, ts(type = "Record<string, unknown>"))]
        pub input: serde_json::Value,
        pub place: Place,
        pub began: f64,
        pub ended: f64,
        /// Nothing while it is under way, or after Esc.
        pub result: Option<CallResult>,
        pub was_asked: bool,
        pub was_unanswered: bool,
    }

    Deserialize: pub struct CallResult {
        /// For a call of Claude's, only its start.
        pub text: String,
        pub failed: bool,
        /// It is left running in the background.
        pub goes_on: bool,
        /// As in a [`Verdict`].
        pub is_excused: bool,
    }

    #[serde(tag = "type", rename_all_fields = "camelCase")]
    Deserialize: pub enum Request {
        /// The chat has started, or another has taken its place.
        Open,
        /// The permission mode has changed.
        ModeChanged,
        /// `origin` is the host's word for who sent it.
        Prompt { mid_turn: bool, origin: String },
        /// A model request is about to be made or, with `refusal`, has ended without an answer.
        Step {
            step: StepId,
            #[cfg_attr(test, ts(type = "{ response: unknown, windows: readonly unknown[], windowsBefore: readonly unknown[] } | null"))]
            refusal: Option<limit::Refusal>,
            /// The newest messages, if Codex waits for the results of calls.
            #[cfg_attr(test, ts(type = "readonly unknown[]"))]
            latest: Vec<handoff::Row>,
            verdicts: Vec<Verdict>,
            /// Where those calls have left the shell.
            shell_folder: Option<PathBuf>,
        },
        /// Claude is about to end its turn close to a limit. It may have been told to wrap up.
        Closing {
            step: StepId,
            #[cfg_attr(test, ts(type = "readonly unknown[]"))]
            windows: Vec<limit::Window>,
        },
        /// Claude has refused a request that is no step, such as the one that judges a goal.
        SideRequest {
            #[cfg_attr(test, ts(type = "unknown"))]
            body: serde_json::Value,
            #[cfg_attr(test, ts(type = "unknown"))]
            response: limit::Response,
        },
        /// Claude has refused the request of `/btw`. The reply is as to that one.
        SideQuestion {
            #[cfg_attr(test, ts(type = "unknown"))]
            body: serde_json::Value,
            #[cfg_attr(test, ts(type = "unknown"))]
            response: limit::Response,
        },
        /// The host has not simply allowed or denied one of Codex's calls.
        Appeal { appeal: Appeal },
        /// The chat has fewer prompts than it had.
        Rewound,
        /// The plugin's tool is called: for one of Codex's rows, or by Claude with a brief.
        Tool { id: String, brief: Option<String>, is_review: bool },
        /// The brief of the call `id` is with this subagent. It is answered once that has ended.
        Spawned { id: String, agent: String },
        /// What to draw for a row.
        Detail { id: String },
        /// Sent only while a night is open, as are the next four.
        Activity { activity: Activity },
        /// Claude's calls since the last of these. Its next waits for the reply.
        ClaudesCalls { calls: Vec<ClaudesCall>, next: Option<Place> },
        /// The user is being asked about a call of Claude's.
        Dialog { tool: String },
        /// In answer to [`Event::CheckIsDue`].
        Check { checked: Vec<CheckedCall> },
        CheckRan { round: u32, result: CallResult },
        /// Sent before each call in a task of the list. The reply is an error if it must not be made.
        MayCall {
            tool: String,
            #[cfg_attr(test, ts(type = "Record<string, unknown>"))]
            input: serde_json::Value,
            place: Place,
        },
        /// The outcome of an [`Event::Move`].
        Moved { id: String, outcome: Arrival },
        /// A key of the [`Board`] was pressed. With none, it is only to be laid out anew.
        BoardKey { key: Option<String>, text: String, columns: u32, rows: u32 },
        /// The user was still being asked about the call `id` at this time, in Unix milliseconds.
        StillAsked { id: String, at: f64 },
        TurnEnded { turn: String, agent: Option<String>, is_brief: bool, ending: Ending, answer: String },
        /// The host has shown a rate-limit error.
        ErrorShown { text: String },
        /// Claude has answered an [`Event::Probe`].
        ProbePassed,
        Usage {
            #[cfg_attr(test, ts(type = "readonly unknown[]"))]
            windows: Vec<limit::Window>,
        },
        /// `checked` has the verdicts that [`Event::NeedChecks`] has asked for.
        Command { name: String, args: String, checked: Vec<CheckedCall> },
        /// A compaction is about to run or, with `refusal`, has failed.
        Compact {
            agent: Option<String>,
            instructions: Option<String>,
            #[cfg_attr(test, ts(type = "{ response: unknown, windows: readonly unknown[], windowsBefore: readonly unknown[] } | null"))]
            refusal: Option<limit::Refusal>,
        },
        /// Claude has written the summary.
        Compacted,
        Answer { id: u32, choice: Choice },
        /// The outcome of an [`Event::Errand`].
        ErrandDone {
            id: u32,
            #[cfg_attr(test, ts(type = "unknown"))]
            result: serde_json::Value,
            error: Option<String>,
        },
        /// A picker or switch on the strip was used.
        Pick { key: String, value: String },
    }

    #[derive(Clone, Copy, PartialEq)]
    Deserialize: pub enum Choice {
        Allow,
        AllowAll,
        Deny,
    }

    /// A line of a reply, or of `serve`'s own output.
    #[serde(tag = "type", rename_all_fields = "camelCase")]
    Serialize: pub enum Event {
        /// `program` stays this version, whatever is installed later.
        Hello { protocol: u32, version: String, program: PathBuf, socket: PathBuf },
        /// Ask Claude for one token, to see whether its limit has ended early.
        Probe { model: String, prompt: String },
        /// The step's text is the whole answer, whatever becomes of the helper.
        Answered,
        View { revision: u32, view: Box<View> },
        /// A line in the chat that only the user sees.
        Notice { text: String },
        Toast { text: String },
        /// A notification from the host, for a user who is away.
        Notify { text: String },
        Pane { title: String, text: String, is_diff: bool },
        /// Compact the chat, if it takes more than this share of Claude's window.
        CompactAbove { percent: u8 },
        /// Submit this as a prompt: the user's, or else one that the host marks as the plugin's.
        Submit { text: String, as_user: bool },
        /// Call a tool of one of Claude's MCP servers, or only check it against the permission rules.
        Errand {
            id: u32,
            server: String,
            tool: String,
            #[cfg_attr(test, ts(type = "Record<string, unknown>"))]
            input: serde_json::Value,
            only_check: bool,
        },
        NeedContext,
        /// Codex's text in this step.
        Text { text: String },
        /// End this step with a call of the plugin's tool.
        Row {
            id: String,
            #[cfg_attr(test, ts(type = "unknown"))]
            input: serde_json::Value,
        },
        /// End this step with calls of the host's own tools.
        Calls { calls: Vec<HostCall> },
        /// Start a subagent for this brief. Its steps are never Claude's.
        Spawn { prompt: String },
        /// Send the appeal again, with the host's verdict on each of these.
        NeedVerdicts { commands: Vec<String> },
        Ruling { ruling: Ruling, advice: Advice },
        /// Send the request again, with the host's verdict on each of these too. None of them is run.
        NeedChecks { calls: Vec<ProposedCall> },
        /// Send the main lane's last [`Activity`].
        NeedActivity,
        /// Set this as the chat's goal, which starts a turn. Whoever is thinking reads the `note` first.
        SetGoal { task: String, note: Option<String> },
        Move { id: String, step: Move },
        /// With `opens`, the user has asked for it. With no board, it is to be closed.
        Board { board: Option<Board>, opens: bool },
        /// A dialog is declined with `refusal` after this long. `byline` is as in a [`HostCall`].
        Patience { timeout_ms: u32, refusal: String, byline: String },
        CheckIsDue,
        /// Run this with the host's shell. The host then applies no rule, so all of them have been already.
        RunCheck {
            round: u32,
            #[cfg_attr(test, ts(type = "{ command: string }"))]
            input: serde_json::Value,
        },
        /// Give whoever is thinking this note, and drop the chat's wake-ups.
        WindUp { note: String },
        /// Stop the turn, the goal, and the tasks that the night has started.
        Halt,
        /// This side request is refused until a reset, so the host need not try it again.
        RefusalStands,
        /// The hand-back note, to go with this prompt or tool result.
        Note { text: String },
        /// The output of a command or tool, or Codex's summary.
        Result { text: String, is_error: bool },
        /// Claude is to read this command's output. Any other is only shown, where the host can do that.
        ForClaude,
        /// The host exits after this command, so hold it up until a turn that the command starts has been queued.
        HoldExit,
        /// Make this the `TMPDIR` of all that the host starts from now on.
        TemporaryFolder { path: PathBuf },
        Detail { id: String, detail: Box<Detail> },
    }

    /// One step of the chat from task to task.
    #[serde(tag = "type", rename_all_fields = "camelCase")]
    Serialize: pub enum Move {
        /// Stop all that the task has started.
        EndTask,
        /// Open a fresh chat in `folder`. Its commands get `mark` as `NIGHTSHIFT_TASK`.
        EnterTask { folder: PathBuf, mark: String, python_path: Option<String> },
        /// Go back to `folder`, and to `chat` if there is one to go back to.
        Return { folder: PathBuf, chat: Option<String> },
    }

    #[serde(tag = "type", rename_all_fields = "camelCase")]
    Deserialize: pub enum Arrival {
        Done,
        /// A turn has begun in the user's own chat, which is left as it is.
        Busy,
        Failed { cause: String },
    }

    /// The morning's screen, laid out for the pane that it is in.
    Serialize: pub struct Board {
        pub title: String,
        pub keys: Vec<BoardKey>,
        pub lines: Vec<BoardLine>,
        pub diff: Option<FileDiff>,
        /// The label of a field for a comment. Its text is sent with the key `Enter`.
        pub field: Option<String>,
    }

    Serialize: pub struct BoardKey {
        pub key: String,
        pub label: String,
    }

    Serialize: pub struct BoardLine {
        pub text: String,
        pub tone: Tone,
        pub is_chosen: bool,
    }

    #[derive(Clone, Copy, PartialEq)]
    Serialize: pub enum Tone {
        Plain,
        Quiet,
        Good,
        Doubtful,
        Bad,
    }

    #[derive(Clone, Default, PartialEq)]
    Serialize: pub struct View {
        pub session: String,
        /// While these are false, Claude's turns need no word with the helper.
        pub wants_prompts: bool,
        pub wants_steps: bool,
        /// Codex would answer the next prompt, so the first step needs the [`Context`].
        pub is_covering: bool,
        /// Claude may be told to wrap up.
        pub is_near_limit: bool,
        /// A rewind could pass over changes of Codex's.
        pub has_edits: bool,
        pub strip: Option<Strip>,
        /// What Codex is thinking, or waiting for.
        pub activity: Option<String>,
        pub question: Option<Question>,
        pub handover: Option<Handover>,
        pub call: Option<CallView>,
        pub night: Option<NightView>,
        pub wake_up: Option<WakeUp>,
    }

    #[derive(Clone, PartialEq)]
    Serialize: pub struct NightView {
        /// What one key would accept.
        pub offer: Option<String>,
        /// No Stop hook may keep a turn going.
        pub is_winding_up: bool,
        /// Which task of the list the chat has.
        pub task: Option<String>,
    }

    /// A wake-up that the host is to have scheduled, since it retires a chat in the background that has none.
    #[derive(Clone, PartialEq)]
    Serialize: pub struct WakeUp {
        pub cron: String,
        pub prompt: String,
    }

    #[derive(Clone, Default, PartialEq)]
    Serialize: pub struct CallView {
        pub is_connected: bool,
        pub is_muted: bool,
        /// The microphone's, from 0 to 8.
        pub level: u8,
        /// The end of the sentence that is being said, or was said last.
        pub transcript: String,
        pub is_user_speaking: bool,
        pub work: String,
    }

    /// How Claude's tools are described while the Tools switch gives their work to Codex.
    #[derive(Clone, PartialEq)]
    Serialize: pub struct Handover {
        /// Said of each tool that is off, and when it is called.
        pub refusal: String,
        /// Added to the description of the `codex` tool.
        pub offer: String,
    }

    #[derive(Clone, PartialEq)]
    Serialize: pub struct Strip {
        pub is_codex: bool,
        /// Who answers and until when, in full and for a narrow screen.
        pub status: String,
        pub short_status: String,
        /// What a fallback that answers has used today.
        pub used: Option<String>,
        pub hint: Option<String>,
        /// Whether Codex's limits have a place on it.
        pub shows_codex: bool,
        pub pickers: Vec<Picker>,
        pub week: Option<Week>,
        /// Such as "5h 88% left".
        pub short_window: Option<String>,
        /// What the user has allowed in advance, such as "+network".
        pub grants: String,
    }

    #[derive(Clone, PartialEq)]
    Serialize: pub struct Picker {
        pub key: String,
        /// Shown before the value, where that does not explain itself.
        pub label: Option<String>,
        pub value: String,
        pub options: Vec<String>,
        /// It is shown only in a chat that has a browser or a desktop tool.
        pub needs_browser: bool,
    }

    #[derive(Clone, PartialEq)]
    Serialize: pub struct Week {
        pub percent_left: u8,
        /// How many of the seven tiles are lit.
        pub lit: u8,
        /// How many tiles stand before the mark: the days until the reset.
        pub mark: Option<u8>,
        pub resets: Option<String>,
    }

    #[derive(Clone, PartialEq)]
    Serialize: pub struct Question {
        pub id: u32,
        pub title: String,
        pub body: String,
        pub offers_all: bool,
    }

    /// What the user sees of a row. Claude's history holds far less.
    #[derive(Clone, Default, Deserialize)]
    #[serde(default)]
    Serialize: pub struct Detail {
        pub summary: String,
        pub failed: bool,
        pub output: String,
        pub diffs: Vec<FileDiff>,
        pub images: Vec<Card>,
    }

    #[derive(Clone, Deserialize)]
    Serialize: pub struct FileDiff {
        pub path: String,
        pub hunks: String,
    }

    #[derive(Clone, Deserialize)]
    Serialize: pub struct Card {
        pub path: String,
        pub caption: String,
        /// Missing if the file cannot be shown; the caption then says why.
        #[serde(skip_deserializing)]
        pub preview: Option<Preview>,
    }

    #[derive(Clone)]
    Serialize: pub struct Preview {
        /// Base64.
        pub png: String,
        /// The picture in coloured half blocks, for a terminal without graphics.
        pub cells: Option<String>,
        pub columns: u32,
        pub rows: u32,
    }
}

impl SandboxState {
    pub fn is_on(self) -> bool {
        self != Self::Off
    }
}

/// The permission modes that differ for Codex's commands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PermissionMode {
    Default,
    AcceptEdits,
    Auto,
    Plan,
    Bypass,
    /// `dontAsk`, or one that is new.
    Other,
}

impl PermissionMode {
    /// Whether a command that only the mode would ask about goes to the sandbox, and not to the user.
    pub fn is_unattended(self) -> bool {
        matches!(self, Self::Auto | Self::AcceptEdits)
    }
}

impl Scene {
    pub fn mode(&self) -> PermissionMode {
        match self.permission_mode.as_str() {
            "default" | "manual" => PermissionMode::Default,
            "acceptEdits" => PermissionMode::AcceptEdits,
            "auto" => PermissionMode::Auto,
            "plan" => PermissionMode::Plan,
            "bypassPermissions" => PermissionMode::Bypass,
            _ => PermissionMode::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_mods_wire_types_are_current() {
        let types: String =
            super::declarations().iter().map(|declaration| format!("\nexport {declaration}\n")).collect();
        let header = "// Generated from helper/protocol. To renew it: UPDATE=1 cargo test --workspace wire_types";
        let expected = format!(
            "{header}\n\nexport const PROTOCOL = {}\nexport const VERSION = '{}'\n{types}",
            super::VERSION,
            env!("CARGO_PKG_VERSION")
        );
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../hooks/protocol.ts");
        if std::env::var_os("UPDATE").is_some() {
            std::fs::write(path, &expected).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == expected, "hooks/protocol.ts is stale. {header}");
    }
}
