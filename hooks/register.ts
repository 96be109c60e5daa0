// The mod's entry. It forwards the host's events to the helper and draws what comes back; the helper decides.
// The host lets `$` go only to functions in this file, so all that calls the host is here.

import type { EngineInterface, On, SettingsSource, TurnStepChunk } from 'claude-code'
import { Briefs } from './briefs.ts'
import { Calls, type Permissions, withChecks } from './calls.ts'
import type { CallsHost } from './claudes-calls.ts'
import { band, obtaining } from './draw/band.ts'
import { board } from './draw/board.ts'
import { pane } from './draw/pane.ts'
import { commandOutput, heading, outcome } from './draw/rows.ts'
import { HookGates } from './gates.ts'
import { find, Helper, type Host, ignore, optional } from './helper.ts'
import { PermissionMode } from './mode.ts'
import { type Controls, Night } from './night.ts'
import { Obtainer, type ObtainHost } from './obtainer.ts'
import type { CheckedCall, Context, Detail, Event, Place, Request } from './protocol.ts'
import { Screen } from './screen.ts'
import { fromClaude, fromCodex, TOOL, unanswered, unlessWrappingUp } from './steps.ts'
import { isSideQuestion, type Loop, type Refusal, Traffic } from './traffic.ts'

/** Makes the request of the step that is being answered. */
type Step = () => AsyncIterable<TurnStepChunk>
type Settings = { permissions?: unknown; hooks?: unknown; enabledPlugins?: unknown; sandbox?: { enabled?: unknown } }

const DESCRIPTION =
  "Hands a task to Codex, OpenAI's coding agent, in this project, and returns its answer and the files it changed. " +
  'Use it when the user asks for Codex, and to make or edit an image: then start the brief with $imagegen. ' +
  'Codex sees only the brief. Earlier calls without a brief show what Codex did while it covered for you.'
const BROWSER_AND_DESKTOP = /^mcp__((Claude_Browser|claude-in-chrome|computer-use)__|.+__browser_)/
const SOURCES: SettingsSource[] = ['user', 'project', 'local', 'flag', 'policy']
/** The most rows of the chat that the host hands over. */
const MAX_ROWS = 4096
const REWIND_LOOK_MS = 500
/** An MCP server can connect at any time. */
const BROWSER_LOOK_MS = 3_000
const HOLD_EXIT_MS = 500
const CODEX_CALL = /^toolu_codex_/
const ENDINGS = { answer: 'answered', aborted: 'interrupted', refusal: 'failed', error: 'failed' } as const
const BOARD = 'nightshift-board'
const BOARD_PANE = { id: BOARD, rows: 40, columns: 64, closeOnEscape: true } as const
const NO_HELPER = "Nightshift's helper is not running. Run `nightshift doctor` in a terminal."

const helper = new Helper()
const obtainer = new Obtainer()
const traffic = new Traffic()
const briefs = new Briefs()
const calls = new Calls()
const gates = new HookGates()
const screen = new Screen()
const modes = new PermissionMode()
const night = new Night()
const { turns, claudes } = night

function host($: EngineInterface, loop: Loop = '', step?: Step): Host {
  return {
    spawn: (argv, cwd, input) =>
      $.process.spawn({ argv, cwd, env: helper.variables ?? {}, ...(input !== undefined && { input }) }),
    sleep: (ms) => $.clock.sleep(ms),
    now: () => $.clock.now(),
    programs: () => programs($),
    obtain: () => obtainer.obtain(obtainHost($)),
    context: () => context($, loop, step),
    show: (event) => show($, event),
    scene: async () => {
      const [session, project, model, surfaces, permissionMode] = await Promise.all([
        $.session.id(),
        $.session.root(),
        $.session.model(),
        $.session.surfaces(),
        mode($),
      ])
      return { session, project, model, permissionMode, attended: surfaces.length > 0 }
    },
  }
}

function obtainHost($: EngineInterface): ObtainHost {
  return {
    script: (verb) =>
      $.process.spawn({ argv: ['/bin/sh', `${$.plugin.root}/libexec/obtain`, verb], cwd: '/' })[Symbol.asyncIterator](),
    isAttended: async () => (await $.session.surfaces()).length > 0,
    tell: (text) => log($, text),
    redraw: () => $.ui.invalidate('ui.render'),
  }
}

function permissionHost($: EngineInterface): Permissions {
  return {
    check: (tool, input) => $.tool.check({ tool, input }),
    shellFolder: () => $.session.cwd(),
    appeal: (appeal) => ask($, { type: 'appeal', appeal }),
    state: async () => (await optional(() => $.session.info()))?.state,
    stillAsked: (id, at) => ask($, { type: 'stillAsked', id, at }),
    sleep: (ms) => $.clock.sleep(ms),
  }
}

function callsHost($: EngineInterface): CallsHost {
  return {
    ask: (request) => ask($, request),
    place: (loop) => place($, loop),
    state: async () => (await optional(() => $.session.info()))?.state,
    sleep: (ms) => $.clock.sleep(ms),
    showByline: (byline, timeoutMs) => showByline($, byline, timeoutMs),
  }
}

function controls($: EngineInterface): Controls {
  return {
    ask: (request, withContext) => ask($, request, withContext),
    permissions: permissionHost($),
    runCommand: (input) => $.tool.call({ tool: 'Bash', ...input }),
    stopTask: (id) => $.tool.call({ tool: 'TaskStop', task_id: id }),
    runningAgents: async () => (await $.agent.list()).filter(({ status }) => status === 'running').map(({ id }) => id),
    listCrons: () => $.tool.call({ tool: 'CronList' }),
    createCron: (wakeUp) => $.tool.call({ tool: 'CronCreate', ...wakeUp, recurring: false }),
    deleteCron: (id) => $.tool.call({ tool: 'CronDelete', id }),
    goal: (args) => $.command.run({ command: 'goal', args }),
    submit: (text) => submit($, text, true),
    tellModel: (text) => $.session.append({ message: { type: 'user', content: [{ type: 'text', text }] } }),
    abort: (turnId) => $.turn.abort({ turnId }),
    sleep: (ms) => $.clock.sleep(ms),
    reportUsage: async () => ask($, { type: 'usage', windows: (await $.session.usage()).rateLimits }),
    afterHook: (work) => void $.clock.after(0, work),
    session: () => $.session.id(),
    root: () => $.session.root(),
    command: (command, args) => $.command.run({ command, args }),
    enterWorktree: (path) => $.tool.call({ tool: 'EnterWorktree', path }),
    exitWorktree: () => $.tool.call({ tool: 'ExitWorktree', action: 'keep' }),
    pythonPath: () => $.env.get('PYTHONPATH'),
    setVariables: async (mark, pythonPath) => {
      await $.env.set('NIGHTSHIFT_TASK', mark)
      await $.env.set('PYTHONPATH', pythonPath)
    },
  }
}

async function place($: EngineInterface, loop: Loop): Promise<Place> {
  const [project, shell, agents] = await Promise.all([$.session.root(), $.session.cwd(), loop ? $.agent.list() : []])
  const own = agents.find(({ id }) => id === loop)?.cwd
  return { project, shellFolder: own ?? shell, isSubagents: !!own }
}

/** A line of the log shows beside any dialog. A drawing has no room there once the chat fills the screen. */
function showByline($: EngineInterface, byline: string, timeoutMs: number): void {
  const time = new Date(Date.now() + timeoutMs).toTimeString().slice(0, 'HH:MM'.length)
  log($, `${byline} ${time}.`)
}

async function mode($: EngineInterface): Promise<string> {
  return modes.read(await optional(() => $.state.get({ plugin: 'engine', key: 'mode' })))
}

async function programs($: EngineInterface): Promise<string[]> {
  const [named, home, cwd] = await Promise.all([$.env.get('NIGHTSHIFT_BIN'), $.env.get('HOME'), $.session.cwd()])
  const first = named?.includes('/') && !named.startsWith('/') ? `${cwd}/${named}` : named
  return [first, `${$.plugin.root}/libexec/nightshift`, 'nightshift', `${home}/.cargo/bin/nightshift`].filter(
    (program): program is string => !!program,
  )
}

async function context($: EngineInterface, loop: Loop, step?: Step): Promise<Context> {
  const isAllowed = async (tool: string, input: object): Promise<boolean> =>
    (await optional(() => $.tool.check({ tool, input })))?.decision === 'allow'
  const agent = loop ? (await $.agent.list()).find(({ id }) => id === loop) : undefined
  traffic.alias(agent?.teammateId, loop)
  const [history, visible, inForce, files, merged, editsFreely, searchesFreely, info, tools, shellFolder] =
    await Promise.all([
      messages($, loop, step),
      optional(() => $.session.messages(loop ? { agentId: loop } : {})),
      optional(() => $.state.get({ plugin: 'engine', key: 'rules' })),
      Promise.all(SOURCES.map(async (source) => ({ source, ...((await $.settings.read({ source })) as Settings) }))),
      $.settings.read() as Promise<Settings>,
      $.session.root().then((root) => isAllowed('Write', { file_path: `${root}/any-new-file`, content: '' })),
      isAllowed('WebSearch', { query: 'anything' }),
      optional(() => $.session.info()),
      $.tool.list(),
      $.session.cwd(),
    ])
  const rows = Array.isArray(visible) ? visible : []
  const results = rows.flatMap((row) => row.toolResults ?? []).filter(({ text }) => text.includes('<system-reminder>'))
  const fits = JSON.stringify([helper.session, modes.current, tools.map(({ name }) => name)])
  // A host that has no rules to show does not show its requests either.
  const modelRequest = await traffic.request(loop, fits, inForce?.value && step)
  const prompt = await traffic.composed(modelRequest, () => optional(() => $.prompt.compose({})))
  return {
    history,
    authorship: {
      typed: rows.filter((row) => row.role === 'user' && row.text).map((row) => row.text),
      isPartial: rows.length >= MAX_ROWS || rows.length === 0,
      outputs: Object.fromEntries(results.map(({ tool_use_id, text }) => [tool_use_id, text])),
    },
    settings: {
      files: files.map(({ source, permissions = null, hooks = null }) => ({ source, permissions, hooks })),
      enabledPlugins: merged.enabledPlugins ?? null,
      sandbox: merged.sandbox ?? null,
      inForce: inForce?.value ?? null,
    },
    editsFreely,
    searchesFreely,
    dataRules: [...(info?.dataRules ?? [])],
    tools: tools.map(({ name, description }) => ({ name, description })),
    modelRequest,
    showsRequests: !!modelRequest || (traffic.isVisible && !!loop),
    promptSections: [...(prompt?.sections ?? [])],
    hostSandbox: merged.sandbox?.enabled === true ? await hostSandbox($) : 'off',
    shellFolder,
    agent: loop ? { description: agent?.description ?? 'a subagent', folder: agent?.cwd ?? null } : null,
  }
}

/** Where its sandbox cannot start, the host runs commands without it, whatever the settings say. */
async function hostSandbox($: EngineInterface): Promise<Context['hostSandbox']> {
  const probe = await optional(() => $.process.run(['/bin/sh', '-c', 'echo "$SANDBOX_RUNTIME"'], { sandbox: true }))
  if (!probe) return 'off'
  return probe.stdout.trim() ? 'confirmed' : 'unconfirmed'
}

/** A loop's messages as the model gets them, or only the `last` few. */
async function messages($: EngineInterface, loop: Loop, step?: Step, last?: number): Promise<readonly unknown[]> {
  const which = { as: 'api' as const, ...(loop && { agentId: loop }) }
  const newest = last ? await optional(() => $.session.messages({ ...which, last })) : undefined
  const found = newest ?? (await optional(() => $.session.messages(which)))
  // The host lists none for a workflow's agents.
  const isListed = Array.isArray(found) && (found.length > 0 || !loop)
  return (isListed ? found : await traffic.messages(loop, step)).slice(-(last ?? 0))
}

async function lastRefusal($: EngineInterface, loop: Loop): Promise<Refusal> {
  return traffic.refusal(loop, (await $.session.usage()).rateLimits)
}

async function noteWindows($: EngineInterface): Promise<void> {
  traffic.windowsBefore = (await $.session.usage()).rateLimits
}

function show($: EngineInterface, event: Event): void {
  if (event.type === 'notice') log($, event.text)
  if (event.type === 'toast') $.ui.toast(event.text)
  if (event.type === 'notify') void optional(() => $.ui.notify(event.text, { title: 'Nightshift' }))
  // The host refuses a prompt from inside the hook that is running.
  if (event.type === 'submit') $.clock.after(0, () => void submit($, event.text, event.asUser))
  if (event.type === 'pane') {
    screen.pane = event
    screen.opening = optional(() =>
      $.ui.open({ id: 'nightshift', title: event.title, focus: true, closeOnEscape: true }),
    )
  }
  if (event.type === 'board') showBoard($, event)
  // The host runs no command while a pane has the whole window.
  if (['move', 'setGoal', 'halt'].includes(event.type) && screen.board)
    void optional(() => $.ui.open({ ...BOARD_PANE, title: screen.board?.title ?? '' }))
  if (event.type === 'view' && screen.hasTaskChanged(event.view.night?.task ?? null) && screen.board)
    pressOnBoard($, 'Reload')
  if (event.type === 'compactAbove') $.clock.after(0, () => void optional(() => compactAbove($, event.percent)))
  if (event.type === 'probe') void optional(() => probeClaude($, event.model, event.prompt))
  if (event.type === 'temporaryFolder') void optional(() => useTemporaryFolder($, event.path))
  if (event.type === 'errand') void runErrand($, event)
  night.hear(event, controls($))
  if (event.type === 'view' && screen.hasHandoverChanged(!!event.view.handover)) $.ui.invalidate('tool.describe')
  if (event.type === 'detail') screen.keep(event.id, event.detail)
  if (['view', 'detail', 'pane', 'board'].includes(event.type)) $.ui.invalidate('ui.render')
}

function showBoard($: EngineInterface, { board, opens }: Extract<Event, { type: 'board' }>): void {
  if (!opens && !screen.board) return
  screen.board = board ?? undefined
  if (!board) void optional(() => $.ui.close({ id: BOARD }))
  if (!board || !opens) return
  screen.room = { columns: 0, rows: 0 }
  screen.opening = optional(() => $.ui.open({ ...BOARD_PANE, title: board.title, placement: 'full', focus: true }))
}

function pressOnBoard($: EngineInterface, key: string | null, text = ''): void {
  const send = async (): Promise<void> => {
    const hadField = !!screen.board?.field
    await press($, { type: 'boardKey', key, text, ...screen.room })
    if (screen.board?.field && !hadField) await optional(() => $.ui.focus({ requestId: BOARD, key: 'comment' }))
  }
  screen.pressing = screen.pressing.then(send).catch(ignore)
}

async function useTemporaryFolder($: EngineInterface, path: string): Promise<void> {
  // A helper that starts later must not keep its sockets where a stand-in can write.
  helper.variables ??= { TMPDIR: (await $.env.get('TMPDIR')) ?? '/tmp' }
  // Nor must the host keep its own files there.
  if (!(await $.env.get('CLAUDE_CODE_TMPDIR'))) await $.env.set('CLAUDE_CODE_TMPDIR', helper.variables.TMPDIR)
  await $.env.set('TMPDIR', path)
}

/** The host draws no line break in a row of its log. */
function log($: EngineInterface, text: string): void {
  for (const line of text.split('\n')) if (line.trim()) $.ui.log(line)
}

async function submit($: EngineInterface, text: string, asUser: boolean, tries = 20): Promise<void> {
  helper.expectsTurn = true
  await $.prompt.submit(asUser ? { text, asUser } : { text }).catch((error: unknown) => {
    // On a busy machine, the hook that has asked for this may still be running.
    if (tries > 1 && `${error}`.includes('from a later event'))
      $.clock.after(100, () => void submit($, text, asUser, tries - 1))
    else $.ui.log(`Not sent (${error}): ${text}`)
  })
}

async function compactAbove($: EngineInterface, percent: number): Promise<void> {
  const { window, breakdown } = (await $.session.usage({ breakdown: 'summary' })).context
  const isTooLong = breakdown?.isAutoCompactEnabled && breakdown.totalTokens > (window * percent) / 100
  // `$.session.compact` would skip this mod's own hook, which lets Codex write the summary.
  if (isTooLong) await $.command.run({ command: 'compact', args: '' })
}

async function probeClaude($: EngineInterface, model: string, prompt: string): Promise<void> {
  const reply = await $.model.complete({ model, prompt, maxTokens: 1 })
  if (reply.isAnswered || reply.reason === 'empty-reply') await ask($, { type: 'probePassed' })
}

async function runErrand($: EngineInterface, errand: Extract<Event, { type: 'errand' }>): Promise<void> {
  const { id, server, tool, input } = errand
  const outcome = errand.onlyCheck
    ? $.tool.check({ tool: `mcp__${server}__${tool}`, input })
    : $.mcp.call(server, tool, input)
  const done = await outcome.then(
    (result) => ({ result, error: null }),
    (error: unknown) => ({ result: null, error: `${error}` }),
  )
  await ask($, { type: 'errandDone', id, ...done })
}

/** Sends a request, and acts on what its reply says to show. */
async function ask($: EngineInterface, request: Request, withContext = false, loop: Loop = ''): Promise<Event[]> {
  const reply = await helper.ask(host($, loop), request, withContext)
  for (const event of reply) show($, event)
  return reply
}

/** A button has no output of its own, so its failure is logged. */
async function press($: EngineInterface, request: Request): Promise<void> {
  const result = find(await ask($, request), 'result')
  if (result?.isError) log($, result.text)
}

/** The helper's reply to Claude's call `id`, once a subagent has done its brief. */
async function runBrief($: EngineInterface, id: string, prompt: string): Promise<Event[]> {
  const spawn = async (description: string): Promise<string> => {
    const spawned = await $.agent.spawn({ prompt, description, subagentType: 'general-purpose' })
    if (!spawned.agentId) throw new Error(spawned.deny)
    return spawned.agentId
  }
  try {
    const agent = await briefs.start(spawn)
    const reply = await ask($, { type: 'spawned', id, agent })
    briefs.end(agent)
    // After Esc, its command may still be running.
    if (!find(reply, 'result'))
      $.clock.after(0, () => void optional(() => $.tool.call({ tool: 'TaskStop', task_id: agent })))
    return reply
  } catch (error) {
    return [{ type: 'result', text: `A brief runs as a subagent, and none could be started: ${error}`, isError: true }]
  }
}

async function detailOf($: EngineInterface, id: string): Promise<Detail | undefined> {
  if (!screen.details.has(id)) {
    const found = find(await helper.ask(host($), { type: 'detail', id }), 'detail')
    if (found && !screen.details.has(id)) screen.keep(id, found.detail)
  }
  return screen.details.get(id)
}

async function lookForRewind($: EngineInterface): Promise<void> {
  if (helper.view?.hasEdits && screen.hasShrunk(await $.session.turns())) await ask($, { type: 'rewound' }, true)
}

async function lookForBrowser($: EngineInterface): Promise<void> {
  if (screen.hasBrowser || !helper.view?.strip) return
  screen.hasBrowser = (await $.tool.list()).some(({ name }) => BROWSER_AND_DESKTOP.test(name))
  if (screen.hasBrowser) $.ui.invalidate('ui.render')
}

function answerObtainer($: EngineInterface, word: string): string {
  const text = obtainer.answer(word.trim().toLowerCase())
  $.ui.invalidate('ui.render')
  return text
}

export function register(on: On): void {
  on('session.start', async ($, e, next) => {
    helper.start(host($), $.session.root())
    if (e.isInteractive) $.clock.every(REWIND_LOOK_MS, () => void lookForRewind($).catch(ignore))
    $.clock.every(BROWSER_LOOK_MS, () => void lookForBrowser($).catch(ignore))
    const brief = { type: 'string', description: 'The whole task' }
    const review = { type: 'boolean', description: 'Only review the uncommitted changes, with the brief as the focus' }
    await Promise.all([
      $.tool.register({
        name: 'codex',
        description: DESCRIPTION,
        inputSchema: { type: 'object', properties: { brief, review } },
      }),
      $.command.register({
        name: 'codex',
        description: 'Have Codex answer one message',
        argumentHint: '[--model M] [--effort E] [--background] <prompt>',
      }),
      $.command.register({
        name: 'nightshift',
        description: 'Show or change how Codex covers for Claude',
        argumentHint: '[bedtime|queue|morning|help]',
        immediate: true,
      }),
    ])
    return next(e)
  })

  // `/clear` and `/resume` change the chat without a `session.start`.
  on('classic.SessionStart', ($, e, next) => {
    helper.session = e.session_id
    modes.forget()
    if (e.source !== 'compact') turns.latest = undefined
    if (helper.view) $.clock.after(0, () => void ask($, { type: 'open' }))
    return next(e)
  })

  on('classic.UserPromptSubmit', (_, e, next) => {
    modes.mention(e.permission_mode)
    return next(e)
  })

  on('state.set', { plugin: 'engine', key: 'mode' }, ($, e, next) => {
    if (helper.view?.wantsSteps) $.clock.after(0, () => void ask($, { type: 'modeChanged' }))
    return next(e)
  })

  on('prompt.submit', async ($, e, next) => {
    const midTurn = e.turnId !== undefined
    traffic.windowsBefore ??= traffic.windows
    // If the limit resets before this prompt's first step, the note is still due.
    helper.expectsTurn ||= helper.wants('wantsSteps')
    if (!midTurn && !helper.wants('wantsPrompts')) return next(e)
    const entered = ask($, { type: 'prompt', midTurn, origin: e.origin.kind }).then((reply) => {
      const note = find(reply, 'note')
      return next(note ? { ...e, context: [...(e.context ?? []), note.text] } : e)
    })
    if (midTurn) helper.queueing = entered.catch(ignore)
    return entered
  })

  on('http.fetch', async ($, e, next) => {
    if (next.origin.plugin !== 'engine' || !/\/v1\/messages(\?|$)/.test(e.url)) return next(e)
    const notSent = traffic.outgoing(e.init)
    if (notSent) return { value: notSent }
    const body = e.init?.body
    const markAnswered = typeof body === 'string' ? gates.asking(body) : undefined
    const result = await next(e)
    if (!result.value) return result
    traffic.incoming(e.init, result.value)
    const { status, headers } = result.value
    if (status === 200 && !next.signal.aborted) markAnswered?.()
    if (status !== 429 || typeof body !== 'string') return result
    const isQuestion = isSideQuestion(body)
    if (!isQuestion && body.includes('"tools":[{')) return result
    const refused = { body: JSON.parse(body), response: { status, headers } }
    const reply = await ask($, { type: isQuestion ? 'sideQuestion' : 'sideRequest', ...refused }, isQuestion)
    if (find(reply, 'refusalStands'))
      return { value: { ...result.value, headers: { ...headers, 'x-should-retry': 'false' } } }
    const judged = find(reply, 'result')
    if (!judged || judged.isError) return result
    if (!next.signal.aborted) markAnswered?.()
    const type = judged.text.startsWith('{') ? 'application/json' : 'text/event-stream'
    return { value: { status: 200, ok: true, headers: { 'content-type': type }, text: judged.text } }
  })

  on('session.measure', ($, e, next) => {
    const hasMoved = e.rateLimits.some((window, at) => window.percentUsed !== traffic.windows[at]?.percentUsed)
    traffic.windows = e.rateLimits
    if (hasMoved) void ask($, { type: 'usage', windows: e.rateLimits })
    return next(e)
  })

  on('turn.start', ($, e, next) => {
    if (e.agentId) return next(e)
    turns.begin(e.turnId)
    // Such as the news of a command that has been stopped.
    if (night.moves.isBetweenTasks) $.clock.after(0, () => void night.abortTurn(controls($)))
    if (helper.view?.night) void night.report({ type: 'began' }, controls($))
    return next(e)
  })

  on('turn.step', async function* ($, e, next) {
    const loop = e.agentId ?? ''
    const number = helper.nextStep()
    const isBrief = !!loop && (await briefs.has(loop, () => $.agent.list()))
    const step = { number, turn: e.turnId, index: e.index, agent: e.agentId ?? null, model: e.model, isBrief }
    if (briefs.isOver(loop)) return yield* unanswered(e)
    const [kept, ended] = [calls.results.get(loop), calls.end(loop)]
    if (ended.some(({ call }) => call.name === 'ToolSearch')) traffic.forget(loop)
    traffic.stepping(loop, `${e.model} ${e.effort}`)
    const cover = async function* (refusal: Refusal | null): ReturnType<typeof fromCodex> {
      if (refusal || isBrief || helper.view?.isCovering) await claudes.flush(callsHost($))
      const [latest = [], shellFolder = null] =
        ended.length > 0 && !refusal
          ? await Promise.all([kept ?? messages($, loop, () => next(e), 2), $.session.cwd()])
          : []
      const verdicts = ended.map(({ verdict }) => verdict)
      const request: Request = { type: 'step', step, refusal, latest, verdicts, shellFolder }
      const withContext = !!refusal || (e.index === 0 && (isBrief || !!helper.view?.isCovering))
      const reply = helper.insist(
        host($, loop, () => next(e)),
        request,
        withContext,
      )
      return yield* fromCodex(e, reply, (made) => calls.begin(loop, made))
    }
    const mustAsk = isBrief || helper.wants('wantsSteps') || (!loop && helper.expectsTurn)
    helper.expectsTurn &&= !!loop
    const covered = mustAsk ? yield* cover(null) : undefined
    if (covered) return covered
    if (isBrief) return yield* unanswered(e)

    traffic.asking(loop)
    let isRefused = false
    let claude = fromClaude(next(e), next.signal, async function* () {
      isRefused = true
      return yield* cover(await lastRefusal($, loop))
    })
    if (traffic.isInGrace || helper.view?.isNearLimit)
      claude = unlessWrappingUp(claude, async () => {
        if (isRefused) return undefined
        const { rateLimits: windows } = await $.session.usage()
        return find(await ask($, { type: 'closing', step, windows }, true, loop), 'row')
      })
    const result = yield* claude
    // A subagent starts before this step has ended, and may have been refused by now.
    if (!isRefused && !loop && !result.toolUses.some(({ name }) => name === 'Agent')) noteWindows($).catch(ignore)
    return result
  })

  on('turn.complete', async ($, e, next) => {
    calls.end(e.agentId ?? '')
    if (e.agentId) traffic.forget(e.agentId)
    const ended = { turn: e.turnId, agent: e.agentId ?? null, ending: ENDINGS[e.reason], answer: e.answer }
    const activity = e.agentId ? undefined : turns.end(e.turnId, ended.ending, e.answer)
    const isBrief = !!e.agentId && (await briefs.has(e.agentId, () => $.agent.list()))
    if (isBrief || helper.wants('wantsSteps')) await ask($, { type: 'turnEnded', ...ended, isBrief })
    if (activity && helper.view?.night) {
      await claudes.flush(callsHost($))
      if (activity === turns.latest) await night.report(activity, controls($))
    }
    return next(e)
  })

  on('classic.Stop', async ($, e, next) => {
    const said = await next(e)
    if (e.agent_id) return said
    turns.stopping(e, said)
    if (said.block && helper.view?.night?.isWindingUp) await night.abortTurn(controls($))
    return said
  })

  on('classic.StopFailure', async ($, e, next) => {
    if (!e.agent_id) turns.failing(e.error)
    if (e.error === 'rate_limit' && !e.agent_id)
      await ask($, { type: 'errorShown', text: e.last_assistant_message ?? '' })
    return next(e)
  })

  on('tool.call', async ($, e, next) => {
    if (!helper.view?.night || next.origin.plugin !== 'engine' || e.tool === TOOL) return next(e)
    const { tool, tool_use_id: id, agentId, ...input } = e
    const call = { loop: agentId ?? '', tool, input, signal: next.signal }
    if (night.moves.isBetweenTasks) return { deny: 'This task has ended.' }
    if (night.moves.isInTask) {
      const refusal = find(await ask($, { type: 'mayCall', tool, input, place: await place($, call.loop) }), 'result')
      if (refusal?.isError) return { deny: refusal.text }
    }
    const result = await (CODEX_CALL.test(id) ? next(e) : claudes.watch(call, () => next(e), callsHost($)))
    claudes.noteTask(result)
    return result
  })

  on('tool.call', { tool: TOOL }, async ($, e) => {
    const [brief, isReview] = [typeof e.brief === 'string' ? e.brief : null, e.review === true]
    const isClaudes = brief !== null || isReview
    let reply = await ask($, { type: 'tool', id: e.tool_use_id, brief, isReview }, isReview)
    const spawn = find(reply, 'spawn')
    if (spawn) reply = await runBrief($, e.tool_use_id, spawn.prompt)
    await helper.queueing
    const [result, note] = [find(reply, 'result'), find(reply, 'note')]
    if (isClaudes && result?.isError !== false) return { deny: result?.text ?? NO_HELPER }
    return { result: result?.text ?? 'stopped', ...(note && { context: [note.text] }) }
  })

  on('tool.call', { tool_use_id: CODEX_CALL }, ($, e, next) =>
    calls.inTime(e.tool_use_id, next({ ...e, ...calls.exactInput(e.tool_use_id) }), permissionHost($)),
  )

  on('classic.PreToolUse', { tool_use_id: CODEX_CALL }, async ($, e, next) => {
    const [said, isJudged] = await gates.watch(e.tool_use_id, () => next(e))
    const seen = isJudged ? 'judged' : 'unjudged'
    const command = 'command' in e ? e.command : undefined
    return calls.afterHooks(e.tool_use_id, command, said, traffic.isVisible ? seen : 'unseen', permissionHost($))
  })

  on('tool.check', { tool_use_id: CODEX_CALL }, async (_, e, next) => calls.decide(e, await next(e)))

  on('classic.PermissionRequest', async ($, e, next) => {
    const said = await next(e)
    const loop = e.agent_id ?? ''
    let decision = said.decision ?? calls.afterPermissionHooks(loop, e.tool_name, e.tool_input)
    const standIns = decision ? undefined : calls.askedAbout(loop, e.tool_name, e.tool_input)
    if (standIns?.byline) showByline($, standIns.byline, standIns.timeoutMs)
    if (!standIns) decision ??= await claudes.decideInTime(loop, e.tool_name, e.tool_input, callsHost($))
    return decision ? { ...said, decision } : said
  })

  on('tool.call', { tool: 'TaskStop' }, async (_, e, next) => {
    const stopped = await next(e)
    const result = stopped.deny === undefined && !stopped.isError ? calls.unwrapped(stopped.result) : undefined
    return result ? { result } : stopped
  })

  on('classic.PostToolUse', (_, e, next) => {
    if (!e.agent_id) modes.mention(e.permission_mode)
    return next({ ...e, tool_input: calls.ran(e.tool_use_id, e.tool_input, e.tool_response) })
  })

  on('classic.PostToolUseFailure', { tool_use_id: CODEX_CALL }, (_, e, next) =>
    next({ ...e, tool_input: calls.ran(e.tool_use_id, e.tool_input) }),
  )

  on('tool.describe', { tool: TOOL }, () => ({
    description: DESCRIPTION + (helper.view?.handover?.offer ?? ''),
    isDeferred: false,
    breakPromptCache: true,
  }))

  on('tool.describe', { tool: BROWSER_AND_DESKTOP }, async (_, e, next) => {
    const off = helper.view?.handover
    return { ...(off ? { description: off.refusal, isDeferred: true } : await next(e)), breakPromptCache: true }
  })

  on('tool.call', { tool: BROWSER_AND_DESKTOP }, ($, e, next) => {
    const off = helper.view?.handover
    return off && next.origin.plugin !== $.plugin.name ? { deny: off.refusal } : next(e)
  })

  on('command.run', { command: ['nightshift', 'codex'] }, async ($, e) => {
    if (obtainer.isMissing)
      return { text: answerObtainer($, e.command === 'codex' ? '' : e.args), isTextDisplayOnly: true }
    const run = (checked: CheckedCall[]): Promise<Event[]> =>
      ask($, { type: 'command', name: e.command, args: e.args, checked }, checked.length > 0)
    await claudes.flush(callsHost($))
    const reply = await withChecks(await run([]), permissionHost($), run)
    helper.holdsExit = !!find(reply, 'holdExit')
    // A pane that opens after its command has ended counts as unasked, and a narrow screen holds it back.
    await screen.opening
    if (find(reply, 'submit')) return {}
    const text = find(reply, 'result')?.text ?? NO_HELPER
    const isForClaude = !!find(reply, 'forClaude')
    if (turns.running) {
      // The host would hold the text back until the turn has ended.
      log($, text)
      return isForClaude ? { text } : {}
    }
    return isForClaude ? { text } : { text, isTextDisplayOnly: true }
  })

  // The host refuses a prompt until the command's hook has returned, and `claude -p` exits once it has stored these rows.
  on('session.append', { door: 'command' }, async ($, e, next) => {
    if (helper.holdsExit) {
      helper.holdsExit = false
      await $.clock.sleep(HOLD_EXIT_MS)
    }
    return next(e)
  })

  on('session.compact', async ($, e, next) => {
    const loop = e.agentId ?? ''
    const byCodex = async (refusal: Refusal | null): Promise<Awaited<ReturnType<typeof next>> | undefined> => {
      const request: Request = { type: 'compact', agent: loop || null, instructions: e.instructions ?? null, refusal }
      const summary = find(await ask($, request, true, loop), 'result')
      if (summary?.isError) $.ui.log(`No stand-in could write the summary. ${summary.text}`)
      if (!summary || summary.isError) return undefined
      // An automatic compaction takes in the prompt that set it off.
      const last = e.messages.at(-1)
      const pending = e.trigger === 'auto' && last?.role === 'user' && !last.toolResults?.length ? [last] : []
      return { messages: [{ role: 'user', text: summary.text, toolUses: [] }, ...pending] }
    }
    if (e.trigger !== 'precompute' && !calls.results.has(loop) && calls.isWaiting(loop))
      calls.results.set(loop, await messages($, loop, undefined, 2))
    const covered = await byCodex(null)
    if (covered) return covered
    traffic.asking(loop)
    const attempt = next(e)
    const result = await attempt.catch(ignore)
    if (result?.messages && !loop) await ask($, { type: 'compacted' })
    return (result?.messages ? undefined : await byCodex(await lastRefusal($, loop))) ?? attempt
  })

  on('ui.render', { component: 'AbovePrompt' }, async ($, e, next) => {
    const others = await next(e)
    const ui = $.ui.resolve(e)
    const room = { columns: e.props.bodyColumns, hasBrowser: screen.hasBrowser }
    const own = helper.view
      ? band(ui, helper.view, room, (request) => void press($, request))
      : obtaining(ui, obtainer, (request) => request.type === 'answer' && log($, answerObtainer($, request.choice)))
    return own.length > 0 ? ui.Box({ flexDirection: 'column', children: [others, ...own] }) : others
  })

  on('ui.render', { component: 'ToolUse', props: { tool: TOOL } }, async ($, e) =>
    heading(
      $.ui.resolve(e),
      e.props,
      e.props.isRunning ? undefined : await detailOf($, e.props.tool_use_id),
      !!helper.view?.question,
    ),
  )

  on('ui.render', { component: 'ToolResult', props: { tool: TOOL } }, async ($, e, next) => {
    const detail = await detailOf($, e.props.tool_use_id)
    return detail?.summary ? outcome($.ui.resolve(e), detail, !!e.props.isExpanded, e.surface === 'terminal') : next(e)
  })

  on('ui.render', { component: 'CommandOutput', props: { command: ['nightshift', 'codex'] } }, ($, e) =>
    commandOutput($.ui.resolve(e), e.props.text),
  )

  on('ui.render', { component: 'Pane', requestId: 'nightshift' }, ($, e) =>
    pane($.ui.resolve(e), screen.pane.text, screen.pane.isDiff),
  )

  on('ui.close', { id: BOARD }, ($, e, next) => {
    if (screen.board) pressOnBoard($, 'Escape')
    screen.board = undefined
    return next(e)
  })

  on('ui.render', { component: 'Pane', requestId: BOARD }, ($, e, next) => {
    if (!screen.board) return next(e)
    if (screen.hasRoomChanged(e.props.bodyColumns, e.props.scroll.bodyRows))
      $.clock.after(0, () => pressOnBoard($, null))
    return board($.ui.resolve(e), screen.board, (key, text) => pressOnBoard($, key, text))
  })
}
