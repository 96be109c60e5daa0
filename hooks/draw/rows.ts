// The plugin's rows in the chat: a command's output, one of Codex's actions, or a brief of Claude's.

import type { Elements, ElementTable, RenderElement, RenderPropsOf } from 'claude-code'
import type { Card, Detail } from '../protocol.ts'

const COLLAPSED_LINES = 5
/** A row names its action in the past. Until it has happened, it is named in one of these ways. */
const VERBS: Record<string, [plain: string, ongoing: string]> = {
  ran: ['run', 'running'],
  edited: ['edit', 'editing'],
  drew: ['draw', 'drawing'],
  used: ['use', 'using'],
}

export function heading(
  { Box, Text }: ElementTable,
  call: RenderPropsOf['ToolUse'],
  detail?: Detail,
  isAsking = false,
): RenderElement {
  const [verb, what] = Object.entries(call.input ?? {})[0] ?? ['brief', '']
  const [plain, ongoing] = VERBS[verb] ?? []
  let words = verb
  if (plain && call.output === undefined && !detail?.summary) words = isAsking ? `asks to ${plain}` : `is ${ongoing}`
  else if (plain && detail?.summary === 'declined') words = `asked to ${plain}`
  const failed = call.isErrored || call.isInterrupted || detail?.failed || verb === 'stopped'
  const dot = Text({
    ...(call.isRunning ? { dimColor: true } : { color: failed ? 'error' : 'success' }),
    children: '●',
  })
  const title = [
    Text({ bold: true, children: verb === 'brief' ? 'Brief for Codex: ' : `${byWhom(call.input)} ${words} ` }),
    `${what}`.replaceAll(/[\s\p{Cc}]+/gu, ' ').slice(0, 300),
  ]
  return Box({ marginTop: 1, children: [Box({ minWidth: 2, children: dot }), Text({ children: title })] })
}

export function outcome(ui: ElementTable, detail: Detail, isExpanded: boolean, isTerminal: boolean): RenderElement {
  const { Box, Code, Text } = ui
  const lines = detail.output ? detail.output.split('\n') : []
  const hidden = isExpanded ? 0 : Math.max(0, lines.length - COLLAPSED_LINES)
  const body = [
    Text({ ...(detail.failed ? { color: 'error' } : { dimColor: true }), children: detail.summary }),
    hidden > 0 && Text({ dimColor: true, children: `… ${hidden} earlier lines (ctrl+o to expand)` }),
    lines.length > 0 && Text({ children: lines.slice(hidden).join('\n') }),
    ...detail.diffs.flatMap(({ path, hunks }) => [
      detail.diffs.length > 1 && Text({ bold: true, children: path }),
      Code({ source: hunks, path, format: 'diff' }),
    ]),
    ...detail.images.map((image, index) => card(ui, image, `image-${index}`, isTerminal)),
  ]
  return underElbow(ui, Box({ flexDirection: 'column', flexGrow: 1, flexShrink: 1, children: body }))
}

/** The host would read it as Markdown, and so change the names and rules in it. */
export function commandOutput(ui: ElementTable, text: string): RenderElement {
  return underElbow(ui, ui.Box({ flexGrow: 1, flexShrink: 1, children: ui.Text({ children: text }) }))
}

function underElbow({ Box, Text }: ElementTable, body: RenderElement): RenderElement {
  return Box({ children: [Box({ minWidth: 5, children: Text({ dimColor: true, children: '  ⎿' }) }), body] })
}

function card(ui: ElementTable, { path, caption, preview }: Card, key: string, isTerminal: boolean): RenderElement {
  const { Box, Image, Raster, Text } = ui as Elements['terminal']
  const picture =
    preview &&
    (preview.cells && isTerminal
      ? Raster({ key, columns: preview.columns, rows: preview.rows, cells: preview.cells })
      : Image({ key, source: { png: preview.png }, columns: preview.columns, rows: preview.rows, alt: caption }))
  return Box({
    flexDirection: 'column',
    alignSelf: 'flex-start',
    borderStyle: 'round',
    borderDimColor: true,
    paddingX: 1,
    children: [picture, Text({ dimColor: !!preview, children: caption }), Text({ children: path })],
  })
}

function byWhom(input: unknown): string {
  const { by } = (input ?? {}) as { by?: unknown }
  return typeof by === 'string' ? by.replaceAll(/\p{Cc}/gu, '') : 'Codex'
}
