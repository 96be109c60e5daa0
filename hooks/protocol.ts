// Generated from protocol.rs. To renew it: UPDATE=1 cargo test wire_types

export const PROTOCOL = 2

export type Call = { scene: Scene, context: Context | null, request: Request, };

export type Scene = { session: string, project: string, model: string, permissionMode: string, 
/**
 * Whether anybody can see a question and answer it.
 */
attended: boolean, };

export type Context = { history: readonly unknown[], authorship: { typed: string[], isPartial: boolean, outputs: Record<string, string> }, denyRules: { rule: string, source: string }[], 
/**
 * Whether Claude could edit an ordinary project file without asking.
 */
editsFreely: boolean, dataRules: Array<string>, 
/**
 * The names of Claude's MCP tools.
 */
tools: Array<string>, };

export type Request = { "type": "open" } | { "type": "modeChanged" } | { "type": "prompt", midTurn: boolean, } | { "type": "step", turn: string, index: number, refusal: { response: unknown, windows: readonly unknown[], windowsBefore: readonly unknown[] } | null, } | { "type": "tool", id: string, brief: string | null, } | { "type": "detail", id: string, } | { "type": "turnEnded", turn: string, answer: string | null, } | { "type": "errorShown", text: string, } | { "type": "usage", windows: readonly unknown[], } | { "type": "command", name: string, args: string, } | { "type": "compact", instructions: string | null, refusal: { response: unknown, windows: readonly unknown[], windowsBefore: readonly unknown[] } | null, } | { "type": "compacted" } | { "type": "answer", id: number, choice: Choice, } | { "type": "errandDone", id: number, result: unknown, error: string | null, } | { "type": "pick", key: string, value: string, };

export type Choice = "allow" | "allowAll" | "deny";

export type Event = { "type": "hello", protocol: number, socket: string, } | { "type": "view", revision: number, view: View, } | { "type": "notice", text: string, } | { "type": "toast", text: string, } | { "type": "pane", title: string, text: string, isDiff: boolean, } | { "type": "submit", text: string, asUser: boolean, } | { "type": "errand", id: number, server: string, tool: string, input: Record<string, unknown>, onlyCheck: boolean, } | { "type": "needContext" } | { "type": "text", text: string, } | { "type": "row", id: string, input: unknown, } | { "type": "note", text: string, } | { "type": "result", text: string, isError: boolean, } | { "type": "forClaude" } | { "type": "detail", id: string, detail: Detail, };

export type View = { session: string, 
/**
 * While these are false, Claude's turns need no word with the helper.
 */
wantsPrompts: boolean, wantsSteps: boolean, strip: Strip | null, 
/**
 * What Codex is thinking, or waiting for.
 */
activity: string | null, question: Question | null, handover: Handover | null, call: CallView | null, };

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
status: string, shortStatus: string, pickers: Array<Picker>, week: Week | null, 
/**
 * Such as "5h 88%".
 */
shortWindow: string | null, };

export type Picker = { key: string, 
/**
 * Shown before the value, where that does not explain itself.
 */
label: string | null, value: string, options: Array<string>, };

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
