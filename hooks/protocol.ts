// Generated from helper/protocol. To renew it: UPDATE=1 cargo test --workspace wire_types

export const PROTOCOL = 9
export const VERSION = '0.2.0'

export type Call = { scene: Scene, context: Context | null, request: Request, };

export type Scene = { session: string, project: string, model: string, permissionMode: string, 
/**
 * Whether anybody can see a question and answer it.
 */
attended: boolean, };

export type Context = { history: readonly unknown[], authorship: { typed: string[], isPartial: boolean, outputs: Record<string, string> }, settings: HostSettings, 
/**
 * Whether Claude could edit an ordinary project file without asking.
 */
editsFreely: boolean, dataRules: Array<string>, 
/**
 * The main chat's tools. Few have a schema here.
 */
tools: Array<HostTool>, 
/**
 * What Claude would be sent, on hosts that show it.
 */
modelRequest: ModelRequest | null, 
/**
 * Whether the host shows its requests at all.
 */
showsRequests: boolean, 
/**
 * The parts of Claude Code's own system prompt.
 */
promptSections: Array<PromptSection>, 
/**
 * Whether Claude could search the web without asking.
 */
searchesFreely: boolean, hostSandbox: SandboxState, shellFolder: string, 
/**
 * The subagent whose history this is.
 */
agent: Agent | null, };

export type HostSettings = { files: Array<SettingsFile>, 
/**
 * Of all the files together.
 */
enabledPlugins: unknown, sandbox: unknown, 
/**
 * The rules and the further folders that hold just now, on hosts that say.
 */
inForce: unknown, };

export type SettingsFile = { source: string, permissions: unknown, hooks: unknown, };

export type Decider = { "kind": "rule", "name": string } | { "kind": "hook", "name": string } | { "kind": "setting", "name": string } | { "kind": "plugin", "name": string } | { "kind": "organization" };

export type HostTool = { name: string, description: string, input_schema?: unknown, };

export type ModelRequest = { system: Array<string>, tools: Array<HostTool>, 
/**
 * Its `model`, `max_tokens`, `thinking`, `output_config`, `context_management` and `cache_control`.
 */
options: unknown, 
/**
 * Its `anthropic-beta` header.
 */
betas: string, };

export type PromptSection = { id: string, text: string, };

export type Agent = { description: string, 
/**
 * Where it works, on hosts that say.
 */
folder: string | null, };

export type StepId = { 
/**
 * Counts the mod's steps, so that one that arrives late can be told.
 */
number: number, turn: string, index: number, agent: string | null, model: string, 
/**
 * The subagent is one that [`Event::Spawn`] has started.
 */
isBrief: boolean, };

export type SandboxState = "off" | "unconfirmed" | "confirmed";

export type HostCall = { id: string, name: string, input: Record<string, unknown>, 
/**
 * The helper is to hear of it even if the host allows it.
 */
needsRuling: boolean, 
/**
 * It is part of a patch, so its text is to be written as it stands.
 */
isOfPatch: boolean, 
/**
 * How long a question about it may wait.
 */
timeoutMs: number, 
/**
 * What Codex reads after that time.
 */
unanswered: string, 
/**
 * Stands beside a dialog about it, before the time at which that is declined. Nothing with nobody to ask.
 */
byline: string | null, };

export type Decision = "allow" | "ask" | "deny";

export type HostVerdict = { decision: Decision, by: Decider | null, reason: string, };

export type Gates = "judged" | "unjudged" | "unseen";

export type Appeal = { id: string, agent: string | null, tool: string, 
/**
 * As the user's hooks have left it.
 */
input: Record<string, unknown>, shellFolder: string, verdict: HostVerdict, 
/**
 * In answer to [`Event::NeedVerdicts`].
 */
partVerdicts: Array<HostVerdict> | null, gates: Gates, };

export type Ruling = { "type": "host" } | { "type": "ask", question: string, refusesIfAlone: boolean, } | { "type": "run", wrapped: Record<string, unknown> | null, proviso: Proviso, };

export type Proviso = "none" | "onlyReads" | "afterPermissionHooks";

export type Advice = { 
/**
 * For the user, if the call is declined.
 */
remedy: string, 
/**
 * For Codex, once its command has run in the sandbox.
 */
hints: Array<Hint>, 
/**
 * For Codex, if the call is declined: why Nightshift has put it to the user.
 */
concern: string | null, tryInside: TryInside, };

export type Hint = { sign: Sign, text: string, };

export type Sign = "always" | "failure" | { "says": Array<string> };

export type TryInside = "never" | "ifUnanswered" | "ifDeclined";

export type ProposedCall = { tool: string, input: Record<string, unknown>, };

export type CheckedCall = { tool: string, input: Record<string, unknown>, verdict: HostVerdict, };

export type Verdict = { id: string, 
/**
 * Nothing if the call never came that far.
 */
decision: Decision | null, by: Decider | null, advice: Advice | null, timedOut: boolean, 
/**
 * The host has moved its command to the background.
 */
wentOn: boolean, 
/**
 * Its command has ended with the status 1, which the host takes for no error, as with `grep`.
 */
isExcused: boolean, };

export type Ending = "answered" | "interrupted" | "failed";

export type Activity = { "type": "began" } | { "type": "ended", ending: Ending, answer: string, 
/**
 * The host's word for the error that has ended it.
 */
error: string | null, transcript: string | null, 
/**
 * A Stop hook, such as a goal's, has given a reason to let it end.
 */
wasJudged: boolean, 
/**
 * The host's word for the kind of each task in the background.
 */
tasks: Array<string>, hasWakeUps: boolean, };

export type Place = { project: string, shellFolder: string, isSubagents: boolean, };

export type ClaudesCall = { tool: string, input: Record<string, unknown>, place: Place, began: number, ended: number, 
/**
 * Nothing while it is under way, or after Esc.
 */
result: CallResult | null, wasAsked: boolean, wasUnanswered: boolean, };

export type CallResult = { 
/**
 * For a call of Claude's, only its start.
 */
text: string, failed: boolean, 
/**
 * It is left running in the background.
 */
goesOn: boolean, 
/**
 * As in a [`Verdict`].
 */
isExcused: boolean, };

export type Request = { "type": "open" } | { "type": "modeChanged" } | { "type": "prompt", midTurn: boolean, origin: string, } | { "type": "step", step: StepId, refusal: { response: unknown, windows: readonly unknown[], windowsBefore: readonly unknown[] } | null, 
/**
 * The newest messages, if Codex waits for the results of calls.
 */
latest: readonly unknown[], verdicts: Array<Verdict>, 
/**
 * Where those calls have left the shell.
 */
shellFolder: string | null, } | { "type": "closing", step: StepId, windows: readonly unknown[], } | { "type": "sideRequest", body: unknown, response: unknown, } | { "type": "sideQuestion", body: unknown, response: unknown, } | { "type": "appeal", appeal: Appeal, } | { "type": "rewound" } | { "type": "tool", id: string, brief: string | null, isReview: boolean, } | { "type": "spawned", id: string, agent: string, } | { "type": "detail", id: string, } | { "type": "activity", activity: Activity, } | { "type": "claudesCalls", calls: Array<ClaudesCall>, next: Place | null, } | { "type": "dialog", tool: string, } | { "type": "check", checked: Array<CheckedCall>, } | { "type": "checkRan", round: number, result: CallResult, } | { "type": "mayCall", tool: string, input: Record<string, unknown>, place: Place, } | { "type": "moved", id: string, outcome: Arrival, } | { "type": "boardKey", key: string | null, text: string, columns: number, rows: number, } | { "type": "stillAsked", id: string, at: number, } | { "type": "turnEnded", turn: string, agent: string | null, isBrief: boolean, ending: Ending, answer: string, } | { "type": "errorShown", text: string, } | { "type": "probePassed" } | { "type": "usage", windows: readonly unknown[], } | { "type": "command", name: string, args: string, checked: Array<CheckedCall>, } | { "type": "compact", agent: string | null, instructions: string | null, refusal: { response: unknown, windows: readonly unknown[], windowsBefore: readonly unknown[] } | null, } | { "type": "compacted" } | { "type": "answer", id: number, choice: Choice, } | { "type": "errandDone", id: number, result: unknown, error: string | null, } | { "type": "pick", key: string, value: string, };

export type Choice = "allow" | "allowAll" | "deny";

export type Event = { "type": "hello", protocol: number, version: string, program: string, socket: string, } | { "type": "probe", model: string, prompt: string, } | { "type": "answered" } | { "type": "view", revision: number, view: View, } | { "type": "notice", text: string, } | { "type": "toast", text: string, } | { "type": "notify", text: string, } | { "type": "pane", title: string, text: string, isDiff: boolean, } | { "type": "compactAbove", percent: number, } | { "type": "submit", text: string, asUser: boolean, } | { "type": "errand", id: number, server: string, tool: string, input: Record<string, unknown>, onlyCheck: boolean, } | { "type": "needContext" } | { "type": "text", text: string, } | { "type": "row", id: string, input: unknown, } | { "type": "calls", calls: Array<HostCall>, } | { "type": "spawn", prompt: string, } | { "type": "needVerdicts", commands: Array<string>, } | { "type": "ruling", ruling: Ruling, advice: Advice, } | { "type": "needChecks", calls: Array<ProposedCall>, } | { "type": "needActivity" } | { "type": "setGoal", task: string, note: string | null, } | { "type": "move", id: string, step: Move, } | { "type": "board", board: Board | null, opens: boolean, } | { "type": "patience", timeoutMs: number, refusal: string, byline: string, } | { "type": "checkIsDue" } | { "type": "runCheck", round: number, input: { command: string }, } | { "type": "windUp", note: string, } | { "type": "halt" } | { "type": "refusalStands" } | { "type": "note", text: string, } | { "type": "result", text: string, isError: boolean, } | { "type": "forClaude" } | { "type": "holdExit" } | { "type": "temporaryFolder", path: string, } | { "type": "detail", id: string, detail: Detail, };

export type Move = { "type": "endTask" } | { "type": "enterTask", folder: string, mark: string, pythonPath: string | null, } | { "type": "return", folder: string, chat: string | null, };

export type Arrival = { "type": "done" } | { "type": "busy" } | { "type": "failed", cause: string, };

export type Board = { title: string, keys: Array<BoardKey>, lines: Array<BoardLine>, diff: FileDiff | null, 
/**
 * The label of a field for a comment. Its text is sent with the key `Enter`.
 */
field: string | null, };

export type BoardKey = { key: string, label: string, };

export type BoardLine = { text: string, tone: Tone, isChosen: boolean, };

export type Tone = "plain" | "quiet" | "good" | "doubtful" | "bad";

export type View = { session: string, 
/**
 * While these are false, Claude's turns need no word with the helper.
 */
wantsPrompts: boolean, wantsSteps: boolean, 
/**
 * Codex would answer the next prompt, so the first step needs the [`Context`].
 */
isCovering: boolean, 
/**
 * Claude may be told to wrap up.
 */
isNearLimit: boolean, 
/**
 * A rewind could pass over changes of Codex's.
 */
hasEdits: boolean, strip: Strip | null, 
/**
 * What Codex is thinking, or waiting for.
 */
activity: string | null, question: Question | null, handover: Handover | null, call: CallView | null, night: NightView | null, wakeUp: WakeUp | null, };

export type NightView = { 
/**
 * What one key would accept.
 */
offer: string | null, 
/**
 * No Stop hook may keep a turn going.
 */
isWindingUp: boolean, 
/**
 * Which task of the list the chat has.
 */
task: string | null, };

export type WakeUp = { cron: string, prompt: string, };

export type CallView = { isConnected: boolean, isMuted: boolean, 
/**
 * The microphone's, from 0 to 8.
 */
level: number, 
/**
 * The end of the sentence that is being said, or was said last.
 */
transcript: string, isUserSpeaking: boolean, work: string, };

export type Handover = { 
/**
 * Said of each tool that is off, and when it is called.
 */
refusal: string, 
/**
 * Added to the description of the `codex` tool.
 */
offer: string, };

export type Strip = { isCodex: boolean, 
/**
 * Who answers and until when, in full and for a narrow screen.
 */
status: string, shortStatus: string, 
/**
 * What a fallback that answers has used today.
 */
used: string | null, hint: string | null, 
/**
 * Whether Codex's limits have a place on it.
 */
showsCodex: boolean, pickers: Array<Picker>, week: Week | null, 
/**
 * Such as "5h 88% left".
 */
shortWindow: string | null, 
/**
 * What the user has allowed in advance, such as "+network".
 */
grants: string, };

export type Picker = { key: string, 
/**
 * Shown before the value, where that does not explain itself.
 */
label: string | null, value: string, options: Array<string>, 
/**
 * It is shown only in a chat that has a browser or a desktop tool.
 */
needsBrowser: boolean, };

export type Week = { percentLeft: number, 
/**
 * How many of the seven tiles are lit.
 */
lit: number, 
/**
 * How many tiles stand before the mark: the days until the reset.
 */
mark: number | null, resets: string | null, };

export type Question = { id: number, title: string, body: string, offersAll: boolean, };

export type Detail = { summary: string, failed: boolean, output: string, diffs: Array<FileDiff>, images: Array<Card>, };

export type FileDiff = { path: string, hunks: string, };

export type Card = { path: string, caption: string, 
/**
 * Missing if the file cannot be shown; the caption then says why.
 */
preview: Preview | null, };

export type Preview = { 
/**
 * Base64.
 */
png: string, 
/**
 * The picture in coloured half blocks, for a terminal without graphics.
 */
cells: string | null, columns: number, rows: number, };
