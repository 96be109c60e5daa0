// The band above the message box: a question, what Codex is doing, and the strip.

import type { ElementTable, RenderElement } from 'claude-code'
import type { CallView, Choice, Question, Request, Strip, View, Week } from '../protocol.ts'

type Send = (request: Request) => void

/** From this width on, the strip spells things out. */
const WIDE = 145
/** Below this width, as beside a pane, there is room only for who answers and for the limits. */
const NARROW = 72

export function band(ui: ElementTable, view: View, columns: number, send: Send): RenderElement[] {
  return [
    view.question && question(ui, view.question, send),
    !view.question && view.night?.offer && offer(ui, view.night.offer, send),
    view.night?.task && ui.Text({ bold: true, wrap: 'truncate-end', children: view.night.task }),
    view.activity && ui.Text({ dimColor: true, italic: true, wrap: 'truncate-end', children: view.activity }),
    view.call && call(ui, view.call, send),
    view.strip && strip(ui, view.strip, columns, !view.call, send),
  ].filter((part) => !!part)
}

function question({ Box, Button, Text }: ElementTable, asked: Question, send: Send): RenderElement {
  const button = (choice: Choice, label: string, hotkey: string): RenderElement =>
    Button({
      key: choice,
      label: `${hotkey} ${label}`,
      hotkey,
      onPress: () => send({ type: 'answer', id: asked.id, choice }),
    })
  const buttons = [
    button('allow', 'Allow', '1'),
    asked.offersAll && button('allowAll', 'Allow all', '2'),
    button('deny', 'Deny', '3'),
    Text({ dimColor: true, children: 'or /nightshift allow, deny' }),
  ]
  return Box({
    flexDirection: 'column',
    borderStyle: 'round',
    borderColor: 'warning',
    paddingX: 1,
    children: [
      Text({ bold: true, children: asked.title }),
      Text({ children: asked.body }),
      Box({ columnGap: 2, children: buttons }),
    ],
  })
}

function offer({ Box, Button, Text }: ElementTable, text: string, send: Send): RenderElement {
  const button = (value: string, label: string, hotkey: string): RenderElement =>
    Button({
      key: value,
      label: `${hotkey} ${label}`,
      hotkey,
      onPress: () => send({ type: 'pick', key: 'night', value }),
    })
  const buttons = Box({ columnGap: 2, children: [button('accept', 'Accept', '1'), button('decline', 'No', '2')] })
  return Box({ flexDirection: 'column', children: [Text({ bold: true, children: text }), buttons] })
}

function call({ Box, Button, Select, Text }: ElementTable, shown: CallView, send: Send): RenderElement {
  const button = (value: string, label: string): RenderElement =>
    Button({ key: value.replace('unmute', 'mute'), label, onPress: () => send({ type: 'pick', key: 'talk', value }) })
  const state = shown.isMuted ? 'Muted' : shown.isConnected ? 'Live' : 'Calling'
  const controls = [
    Text({ bold: true, color: state === 'Live' ? 'error' : 'warning', children: state }),
    Text({ children: '▮'.repeat(shown.level).padEnd(8, '·') }),
    shown.isMuted ? button('unmute', 'Unmute') : button('mute', 'Mute'),
    button('end', 'End'),
    Select({
      key: 'work',
      label: 'Work',
      value: shown.work,
      options: [{ value: 'codex' }, { value: 'claude' }],
      onSelect: (value) => send({ type: 'pick', key: 'work', value }),
    }),
  ]
  const said = [
    Box({ flexShrink: 0, children: Text({ dimColor: true, children: shown.isUserSpeaking ? 'You: ' : 'Codex: ' }) }),
    Text({ wrap: 'truncate-start', children: shown.transcript }),
  ]
  return Box({
    flexDirection: 'column',
    children: [!!shown.transcript && Box({ children: said }), Box({ columnGap: 2, children: controls })],
  })
}

function strip(ui: ElementTable, shown: Strip, columns: number, offersTalk: boolean, send: Send): RenderElement {
  const { Box, Button, Select, Text } = ui
  const isWide = columns >= WIDE
  const status = Text({
    bold: shown.isCodex,
    ...(shown.isCodex ? { color: 'success' } : { dimColor: true }),
    wrap: 'truncate-end',
    children: `${isWide ? shown.status : shown.shortStatus} ${shown.grants}`.trim(),
  })
  const pickers = shown.pickers.map(({ key, label, value, options }) =>
    Select({
      key,
      ...(label && { label }),
      value,
      options: options.map((value) => ({ value, label: isWide ? value : value.replace(/^gpt-/, '') })),
      onSelect: (value) => send({ type: 'pick', key, value }),
    }),
  )
  const figures = [shown.used, shown.showsCodex && week(shown.week, isWide), shown.shortWindow]
  const limits = figures.filter((text) => !!text).join(isWide ? ' · ' : ' ')
  const talk = Button({ key: 'talk', label: 'Talk', onPress: () => send({ type: 'pick', key: 'talk', value: '' }) })
  const controls = columns < NARROW ? [] : pickers
  const parts = [status, ...controls, Text({ children: limits }), ...(offersTalk && columns >= NARROW ? [talk] : [])]
  if (shown.hint) parts.push(Text({ color: 'warning', children: shown.hint }))
  const children = parts.map((part) => Box({ flexShrink: 0, children: part }))
  return Box({ columnGap: isWide ? 3 : 1, flexWrap: 'wrap', children })
}

/** Lit tiles are what is left of the limit, and the mark stands after the days that are left of the week. */
function week(left: Week | null, isWide: boolean): string {
  if (!left) return '7d unknown'
  const tiles = [...'■'.repeat(left.lit).padEnd(7, '□')]
  if (left.mark !== null) tiles.splice(left.mark, 0, '│')
  const spelled = ` ${left.percentLeft}% left${left.resets ? ` until ${left.resets}` : ''}`
  return `7d ${tiles.join('')}${isWide ? spelled : ''}`
}
