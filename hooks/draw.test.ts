// Mounts each drawing in the real engine, on the surfaces that no terminal test can reach.

import type { On, RenderComponent, RenderSurface } from 'claude-code'
import { type Engine, expect, mock, test } from 'claude-code/testing'
import { PROTOCOL, VERSION } from './protocol.ts'

const SURFACES = ['terminal', 'desktop'] as const
const TOOL = 'mcp__nightshift__codex'
const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=='

const strip = {
  isCodex: true,
  status: 'Codex until 18:40',
  shortStatus: 'Codex→18:40',
  pickers: [{ key: 'effort', value: 'low', options: ['low', 'high'] }],
  week: { percentLeft: 66, lit: 5, mark: 4, resets: 'Tue 09:00' },
  used: null,
  hint: null,
  showsCodex: true,
  shortWindow: '5h 88%',
  grants: '',
}

/** Starts the mod against a stand-in for the helper, and returns the requests that it gets. */
async function start($: Engine, on: On, shown: object, replies: Record<string, object[]> = {}) {
  const requests: Record<string, unknown>[] = []
  const view = { session: 's', strip: null, activity: null, question: null, ...shown }
  const line = (event: object) => ({ stream: 'stdout' as const, text: `${JSON.stringify(event)}\n` })
  const clock = mock.clock(on)
  mock.env(on, { HOME: '/home/user' })
  on('session.start', (_, e) => ({ cwd: e.cwd }))
  on('session.id', () => ({ value: 's' }))
  on('session.root', () => ({ value: '/project' }))
  on('session.cwd', () => ({ value: '/project' }))
  on('session.model', () => ({ value: 'opus' }))
  on('session.surfaces', () => ({ value: SURFACES }))
  on('tool.register', () => ({ value: { tool: TOOL } }))
  on('command.register', (_, e) => ({ value: { command: e.name } }))
  on('ui.open', () => ({ value: { isPlaced: true } }))
  on('ui.render', { component: 'AbovePrompt' }, ($, e) => $.ui.resolve(e).Text({ children: 'beneath' }))
  on('process.spawn', async function* (_, e) {
    if (e.argv[1] === 'serve') {
      yield line({ type: 'hello', protocol: PROTOCOL, version: VERSION, program: 'nightshift', socket: '/socket' })
      await clock.sleep(60_000)
    } else {
      const { request } = JSON.parse(e.input ?? '')
      requests.push(request)
      for (const event of replies[request.type] ?? []) yield line(event)
      yield line({ type: 'view', revision: 1, view })
    }
    return { value: { code: 0, signal: null } }
  })
  await $.session.start({ cwd: '/project', surface: 'terminal', isInteractive: true })
  await clock.advance(3_001)
  return requests
}

/** `props` has only what the drawing reads. */
function mount($: Engine, surface: RenderSurface, component: RenderComponent, props: object, requestId?: string) {
  return $.ui.mount({
    plugin: 'nightshift',
    surface,
    component,
    props: props as never,
    ...(requestId && { requestId }),
  })
}

function band($: Engine, surface: RenderSurface, bodyColumns: number) {
  const flags = { hasSurvey: false, isCollapsed: false, isWorking: false }
  return mount($, surface, 'AbovePrompt', { ...flags, maxRows: 20, bodyColumns, scroll: {}, view: {} })
}

test('the strip shows who answers and the week, and its pickers ask the helper', async ($, on) => {
  const requests = await start($, on, { strip, activity: 'Codex is thinking' })
  for (const surface of SURFACES) {
    const ui = await band($, surface, 155)
    for (const text of [/Codex until 18:40/, /7d ■■■■│■□□ 66% left until Tue 09:00 · 5h 88%/, /thinking/, /beneath/]) {
      expect(await ui.find({ type: 'Text', text })).toBeDefined()
    }
    await ui.select({ key: 'effort', value: 'high' })
    expect(requests.pop()).toEqual({ type: 'pick', key: 'effort', value: 'high' })
  }
})

test('the strip leaves out what does not fit, and a Tools switch with nothing to switch', async ($, on) => {
  const tools = { key: 'tools', label: 'Tools', value: 'claude', options: ['claude'], needsBrowser: true }
  await start($, on, { strip: { ...strip, pickers: [...strip.pickers, tools] } })
  const wide = await band($, 'terminal', 155)
  expect(await wide.find({ key: 'effort' })).toBeDefined()
  expect(await wide.find({ key: 'tools' })).toBeUndefined()
  const narrow = await band($, 'terminal', 40)
  expect(await narrow.find({ key: 'effort' })).toBeUndefined()
  expect(await narrow.find({ type: 'Text', text: /5h 88%/ })).toBeDefined()
})

test('the Tools switch shows once the chat has a browser', async ($, on) => {
  on('tool.list', () => ({ value: [{ name: 'mcp__playwright__browser_click', description: '', mcp: true }] }))
  const tools = { key: 'tools', label: 'Tools', value: 'claude', options: ['claude'], needsBrowser: true }
  await start($, on, { strip: { ...strip, pickers: [tools] } })
  const ui = await band($, 'terminal', 75)
  expect(await ui.find({ key: 'tools' })).toBeDefined()
})

test('a question has three answers', async ($, on) => {
  const requests = await start($, on, { question: { id: 7, title: 'Run this?', body: 'make', offersAll: true } })
  for (const surface of SURFACES) {
    const ui = await band($, surface, 75)
    for (const choice of ['allow', 'allowAll', 'deny']) {
      await ui.press({ key: choice })
      expect(requests.pop()).toEqual({ type: 'answer', id: 7, choice })
    }
  }
})

test('what bedtime proposes takes one key, and a command prints its text as it is', async ($, on) => {
  const requests = await start($, on, { night: { offer: 'Accept commits?', isWindingUp: false } })
  for (const surface of SURFACES) {
    await (await band($, surface, 75)).press({ key: 'accept' })
    expect(requests.pop()).toEqual({ type: 'pick', key: 'night', value: 'accept' })
    const printed = { command: 'nightshift', args: 'report', text: '__init__.py Bash(git add:*)', isErrored: false }
    const ui = await mount($, surface, 'CommandOutput', printed)
    expect(await ui.find({ type: 'Text', text: printed.text })).toBeDefined()
  }
})

test('a row shows its output, its diff and its image', async ($, on) => {
  const preview = { png: PNG, cells: 'gCUAAAAAAAAAAAAA', columns: 1, rows: 1 }
  const diffs = [{ path: 'a.txt', hunks: '@@ -1 +1 @@\n-one\n+two\n' }]
  const images = [{ path: '/a.png', caption: '1 × 1', preview }]
  const detail = { summary: 'exit 0', failed: false, output: 'built', diffs, images }
  await start($, on, {}, { detail: [{ type: 'detail', id: 'row', detail }] })
  for (const surface of SURFACES) {
    const call = { tool_use_id: 'row', tool: TOOL, isErrored: false }
    const running = { ...call, input: { ran: 'make' }, isRunning: true, isInterrupted: false }
    expect(await (await mount($, surface, 'ToolUse', running)).find({ text: /is running make/ })).toBeDefined()
    const ui = await mount($, surface, 'ToolResult', { ...call, output: 'exit 0' })
    expect(await ui.find({ type: 'Text', text: 'built' })).toBeDefined()
    expect(await ui.find({ type: 'Code' })).toBeDefined()
    expect(await ui.find({ type: surface === 'terminal' ? 'Raster' : 'Image' }), surface).toBeDefined()
  }
})

test('a diff goes to the pane, file by file', async ($, on) => {
  const text = 'diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\ndiff --git a/b b/b\nBinary files differ\n'
  await start($, on, {}, { command: [{ type: 'pane', title: 'Changes', text, isDiff: true }] })
  await $.command.run({ command: 'nightshift', args: 'diff' } as never)
  for (const surface of SURFACES) {
    const props = { title: 'Changes', isFocused: true, bodyColumns: 80, placement: 'inline', scroll: {}, view: {} }
    const ui = await mount($, surface, 'Pane', props, 'nightshift')
    expect(await ui.findAll({ type: 'Code' })).toHaveLength(1)
    expect(await ui.find({ type: 'Text', text: /Binary files differ/ })).toBeDefined()
  }
})

test('a call has its level, its transcript and its controls', async ($, on) => {
  const call = { isConnected: true, isMuted: false, level: 3, transcript: 'Hi', isUserSpeaking: true, work: 'codex' }
  const requests = await start($, on, { call })
  for (const surface of SURFACES) {
    const ui = await band($, surface, 75)
    for (const text of ['Live', '▮▮▮·····', 'Hi']) expect(await ui.find({ type: 'Text', text })).toBeDefined()
    await ui.press({ key: 'mute' })
    await ui.press({ key: 'end' })
    await ui.select({ key: 'work', value: 'claude' })
    expect(requests.slice(-3).map(({ value }) => value)).toEqual(['mute', 'end', 'claude'])
  }
})
