// The mod's entry. It forwards the host's events to the helper and draws what comes back; the helper decides.

import type { EngineInterface, On, SessionRateLimit, SettingsSource } from 'claude-code'
import { band } from './draw/band.ts'
import { pane } from './draw/pane.ts'
import { heading, outcome } from './draw/rows.ts'
import { find, Helper, type Host, ignore } from './helper.ts'
import type { Context, Detail, Event, Request } from './protocol.ts'
import { fromClaude, fromCodex, TOOL } from './steps.ts'

type Refusal = NonNullable<Extract<Request, { type: 'step' }>['refusal']>

const DESCRIPTION =
  "Hands a task to Codex, OpenAI's coding agent, in this project, and returns its answer and the files it changed. " +
  'Use it when the user asks for Codex, and to make or edit an image: then start the brief with $imagegen. ' +
  'Codex sees only the brief. Earlier calls without a brief show what Codex did while it covered for you.'
const BROWSER_AND_DESKTOP = /^mcp__(Claude_Browser|claude-in-chrome|computer-use)__/
const SOURCES: SettingsSource[] = ['user', 'project', 'local', 'flag', 'policy']
/** The most rows of the chat that the host hands over. */
const MAX_ROWS = 4096
const DETAILS_KEPT = 500
const NO_HELPER = "Nightshift's helper is not running. Run `nightshift doctor` in a terminal."

const helper = new Helper()
const details = new Map<string, Detail>()
let shownInPane = { text: '', isDiff: false }
let isHandedOver = false
/** The prompt came while Codex had the chat. If the limit resets before its first step, the note is still due. */
let mustAsk = false
let permissionMode = 'default'
let failedResponse: unknown = null
let windows: SessionRateLimit[] = []
/** As of Claude's last answer, or else the first prompt. Later, a refused title or subagent may have filled them. */
let windowsBefore: SessionRateLimit[] | undefined
/** The turn in which Codex spoke last, until it stops. */
let codexTurn: string | undefined

function host($: EngineInterface): Host {
  return {
    spawn: (argv, input) => $.process.spawn(input === undefined ? { argv } : { argv, input }),
    sleep: (ms) => $.clock.sleep(ms),
    now: () => $.clock.now(),
    programs: () => programs($),
    context: () => context($),
    show: (event) => show($, event),
    scene: async () => {
      const [session, project, model, surfaces, mode] = await Promise.all([
        $.session.id(),
        $.session.root(),
        $.session.model(),
        $.session.surfaces(),
        $.state.get({ plugin: 'engine', key: 'mode' }).catch(ignore),
      ])
      permissionMode = mode?.value ?? permissionMode
      return { session, project, model, permissionMode, attended: surfaces.length > 0 }
    },
  }
}

async function programs($: EngineInterface): Promise<string[]> {
  const [named, home, cwd] = await Promise.all([$.env.get('NIGHTSHIFT_BIN'), $.env.get('HOME'), $.session.cwd()])
  const first = named?.includes('/') && !named.startsWith('/') ? `${cwd}/${named}` : named
  return [first, `${$.plugin.root}/libexec/nightshift`, 'nightshift', `${home}/.cargo/bin/nightshift`].filter(
    (program): program is string => !!program,
  )
}

async function context($: EngineInterface): Promise<Context> {
  const rulesIn = async (source: SettingsSource): Promise<Context['denyRules']> => {
    const { permissions } = (await $.settings.read({ source })) as { permissions?: { deny?: unknown } }
    return Array.isArray(permissions?.deny) ? permissions.deny.map((rule) => ({ rule: `${rule}`, source })) : []
  }
  const editsFreely = async (): Promise<boolean> => {
    if (permissionMode === 'acceptEdits') return true
    const input = { file_path: `${await $.session.root()}/any-new-file`, content: '' }
    return (await $.tool.check({ tool: 'Write', input })).decision === 'allow'
  }
  // The oldest hosts cannot say.
  const dataRules = async (): Promise<string[]> => [...((await $.session.info()).dataRules ?? [])]
  const [history, rows, inForce, rules, mayEdit, organization, offered] = await Promise.all([
    $.session.messages({ as: 'api' }),
    $.session.messages(),
    $.state.get({ plugin: 'engine', key: 'rules' }).catch(ignore),
    Promise.all(SOURCES.map(rulesIn)),
    editsFreely().catch(() => false),
    dataRules().catch(() => []),
    $.tool.list(),
  ])
  const tools = offered.filter((tool) => tool.mcp).map((tool) => tool.name)
  const unsaved = (inForce?.value?.rules ?? []).filter(
    ({ behavior, source }) => behavior === 'deny' && ['cli', 'command', 'session'].includes(source),
  )
  const results = rows.flatMap((row) => row.toolResults ?? []).filter(({ text }) => text.includes('<system-reminder>'))
  const authorship = {
    typed: rows.filter((row) => row.role === 'user' && row.text).map((row) => row.text),
    isPartial: rows.length >= MAX_ROWS,
    outputs: Object.fromEntries(results.map(({ tool_use_id, text }) => [tool_use_id, text])),
  }
  return { history, authorship, denyRules: [...rules.flat(), ...unsaved], editsFreely: mayEdit, dataRules: organization, tools }
}

async function refusal($: EngineInterface): Promise<Refusal> {
  const { rateLimits } = await $.session.usage()
  return { response: failedResponse, windows: rateLimits, windowsBefore: windowsBefore ?? windows }
}

async function noteWindows($: EngineInterface): Promise<void> {
  windowsBefore = (await $.session.usage()).rateLimits
}

function show($: EngineInterface, event: Event): void {
  if (event.type === 'notice') $.ui.log(event.text)
  if (event.type === 'toast') $.ui.toast(event.text)
  // The host refuses a prompt from inside the hook that is running.
  if (event.type === 'submit') $.clock.after(0, () => void submit($, event.text, event.asUser))
  if (event.type === 'pane') {
    shownInPane = event
    $.ui.open({ id: 'nightshift', title: event.title, focus: true, closeOnEscape: true }).catch(ignore)
  }
  if (event.type === 'errand') void runErrand($, event)
  if (event.type === 'view' && isHandedOver !== !!event.view.handover) {
    isHandedOver = !isHandedOver
    $.ui.invalidate('tool.describe')
  }
  if (event.type === 'detail') keep(event.id, event.detail)
  if (['view', 'detail', 'pane'].includes(event.type)) $.ui.invalidate('ui.render')
}

async function submit($: EngineInterface, text: string, asUser: boolean): Promise<void> {
  await $.prompt
    .submit(asUser ? { text, asUser } : { text })
    .catch((error: unknown) => $.ui.log(`Not sent (${error}): ${text}`))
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

function keep(id: string, detail: Detail): void {
  details.set(id, detail)
  for (const oldest of details.keys()) if (details.size > DETAILS_KEPT) details.delete(oldest)
}

/** Sends a request, and acts on what its reply says to show. */
async function ask($: EngineInterface, request: Request, withContext = false): Promise<Event[]> {
  const reply = await helper.ask(host($), request, withContext)
  for (const event of reply) show($, event)
  return reply
}

/** A button has no output of its own, so its failure is logged. */
async function press($: EngineInterface, request: Request): Promise<void> {
  const result = find(await ask($, request), 'result')
  if (result?.isError) $.ui.log(result.text)
}

async function detailOf($: EngineInterface, id: string): Promise<Detail | undefined> {
  if (!details.has(id)) {
    const found = find(await helper.ask(host($), { type: 'detail', id }), 'detail')
    if (found && !details.has(id)) keep(id, found.detail)
  }
  return details.get(id)
}

export function register(on: On): void {
  on('session.start', async ($, e, next) => {
    helper.start(host($))
    const brief = { type: 'string', description: 'The whole task' }
    await Promise.all([
      $.tool.register({
        name: 'codex',
        description: DESCRIPTION,
        inputSchema: { type: 'object', properties: { brief } },
      }),
      $.command.register({
        name: 'codex',
        description: 'Have Codex answer one message',
        argumentHint: '[--background] <prompt>',
      }),
      $.command.register({
        name: 'nightshift',
        description: 'Show or change how Codex covers for Claude',
        argumentHint: '[auto|codex|claude|model|effort|diff|undo|help]',
        immediate: true,
      }),
    ])
    return next(e)
  })

  // `/clear` and `/resume` change the chat without a `session.start`.
  on('classic.SessionStart', ($, e, next) => {
    helper.session = e.session_id
    if (helper.view) $.clock.after(0, () => void ask($, { type: 'open' }))
    return next(e)
  })

  on('classic.UserPromptSubmit', (_, e, next) => {
    permissionMode = e.permission_mode ?? permissionMode
    return next(e)
  })

  on('classic.PostToolUse', (_, e, next) => {
    if (!e.agent_id) permissionMode = e.permission_mode ?? permissionMode
    return next(e)
  })

  on('state.set', { plugin: 'engine', key: 'mode' }, ($, e, next) => {
    if (helper.view?.wantsSteps) $.clock.after(0, () => void ask($, { type: 'modeChanged' }))
    return next(e)
  })

  on('prompt.submit', async ($, e, next) => {
    const midTurn = e.turnId !== undefined
    windowsBefore ??= windows
    mustAsk = helper.wants('wantsSteps')
    if (!midTurn && !helper.wants('wantsPrompts')) return next(e)
    const note = find(await ask($, { type: 'prompt', midTurn }), 'note')
    return next(note ? { ...e, context: [...(e.context ?? []), note.text] } : e)
  })

  on('http.fetch', async (_, e, next) => {
    const result = await next(e)
    if (
      next.origin.plugin === 'engine' &&
      result.value &&
      result.value.status >= 400 &&
      /\/v1\/messages(\?|$)/.test(e.url)
    ) {
      failedResponse = { status: result.value.status, headers: result.value.headers }
    }
    return result
  })

  on('session.measure', ($, e, next) => {
    const hasMoved = e.rateLimits.some((window, at) => window.percentUsed !== windows[at]?.percentUsed)
    windows = e.rateLimits
    if (hasMoved) void ask($, { type: 'usage', windows })
    return next(e)
  })

  on('turn.step', async function* ($, e, next) {
    if (e.agentId) return yield* next(e)
    const cover = async function* (refused: Refusal | null): ReturnType<typeof fromCodex> {
      const request: Request = { type: 'step', turn: e.turnId, index: e.index, refusal: refused }
      const withContext = !!refused || (e.index === 0 && !!helper.view?.wantsSteps)
      const result = yield* fromCodex(e, helper.call(host($), request, withContext), codexTurn === e.turnId)
      const goesOn = result?.toolUses.some(
        ({ input }) => !['stopped', 'left'].some((verb) => Object.hasOwn(input ?? {}, verb)),
      )
      codexTurn = goesOn ? e.turnId : undefined
      return result
    }
    const covered = mustAsk || helper.wants('wantsSteps') ? yield* cover(null) : undefined
    mustAsk = false
    if (covered) return covered
    failedResponse = null
    let isRefused = false
    const result = yield* fromClaude(next(e), async function* () {
      isRefused = true
      return next.signal.aborted ? undefined : yield* cover(await refusal($))
    })
    if (!isRefused) noteWindows($).catch(ignore)
    return result
  })

  on('turn.complete', async ($, e, next) => {
    if (!e.agentId && helper.view?.wantsSteps)
      await ask($, { type: 'turnEnded', turn: e.turnId, answer: e.reason === 'answer' ? e.answer : null })
    return next(e)
  })

  on('classic.StopFailure', async ($, e, next) => {
    if (e.error === 'rate_limit' && !e.agent_id)
      await ask($, { type: 'errorShown', text: e.last_assistant_message ?? '' })
    return next(e)
  })

  on('tool.call', { tool: TOOL }, async ($, e) => {
    const brief = typeof e.brief === 'string' ? e.brief : null
    const reply = await ask($, { type: 'tool', id: e.tool_use_id, brief }, brief !== null)
    const [result, note] = [find(reply, 'result'), find(reply, 'note')]
    if (brief !== null && result?.isError !== false) return { deny: result?.text ?? NO_HELPER }
    return { result: result?.text ?? 'stopped', ...(note && { context: [note.text] }) }
  })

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
    const reply = await ask($, { type: 'command', name: e.command, args: e.args })
    if (find(reply, 'submit')) return {}
    const text = find(reply, 'result')?.text ?? NO_HELPER
    return find(reply, 'forClaude') ? { text } : { text, isTextDisplayOnly: true }
  })

  on('session.compact', async ($, e, next) => {
    if (e.agentId) return next(e)
    const byCodex = async (refused: Refusal | null): Promise<Awaited<ReturnType<typeof next>> | undefined> => {
      const request: Request = { type: 'compact', instructions: e.instructions ?? null, refusal: refused }
      const summary = find(await ask($, request, true), 'result')
      if (summary?.isError) $.ui.log(`Codex could not write the summary. ${summary.text}`)
      if (!summary || summary.isError) return undefined
      // An automatic compaction takes in the prompt that set it off.
      const last = e.messages.at(-1)
      const pending = e.trigger === 'auto' && last?.role === 'user' && !last.toolResults?.length ? [last] : []
      return { messages: [{ role: 'user', text: summary.text, toolUses: [] }, ...pending] }
    }
    const covered = await byCodex(null)
    if (covered) return covered
    failedResponse = null
    const attempt = next(e)
    const result = await attempt.catch(ignore)
    if (result?.messages) await ask($, { type: 'compacted' })
    return (result?.messages ? undefined : await byCodex(await refusal($))) ?? attempt
  })

  on('ui.render', { component: 'AbovePrompt' }, async ($, e, next) => {
    const others = await next(e)
    if (!helper.view) return others
    const ui = $.ui.resolve(e)
    const own = band(ui, helper.view, e.props.bodyColumns, (request) => void press($, request))
    return own.length > 0 ? ui.Box({ flexDirection: 'column', children: [others, ...own] }) : others
  })

  on('ui.render', { component: 'ToolUse', props: { tool: TOOL } }, async ($, e) =>
    heading($.ui.resolve(e), e.props, e.props.isRunning ? undefined : await detailOf($, e.props.tool_use_id)),
  )

  on('ui.render', { component: 'ToolResult', props: { tool: TOOL } }, async ($, e, next) => {
    const detail = await detailOf($, e.props.tool_use_id)
    return detail?.summary ? outcome($.ui.resolve(e), detail, !!e.props.isExpanded, e.surface === 'terminal') : next(e)
  })

  on('ui.render', { component: 'Pane', requestId: 'nightshift' }, ($, e) =>
    pane($.ui.resolve(e), shownInPane.text, shownInPane.isDiff),
  )
}
