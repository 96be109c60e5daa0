// The band above the message box: a question, what Codex is doing, and the strip.

import type { ElementTable, RenderElement } from 'claude-code'
import type { Obtainer } from '../obtainer.ts'
import type { CallView, Choice, Question, Request, View } from '../protocol.ts'
import { type Room, strip } from './strip.ts'

type Send = (request: Request) => void

export function band(ui: ElementTable, view: View, room: Omit<Room, 'offersTalk'>, send: Send): RenderElement[] {
  return [
    view.question && question(ui, view.question, send),
    !view.question && view.night?.offer && offer(ui, view.night.offer, send),
    view.night?.task && ui.Text({ bold: true, wrap: 'truncate-end', children: view.night.task }),
    view.activity && ui.Text({ dimColor: true, italic: true, wrap: 'truncate-end', children: view.activity }),
    view.call && call(ui, view.call, send),
    view.strip && strip(ui, view.strip, { ...room, offersTalk: !view.call }, send),
  ].filter((part) => !!part)
}

/** The band for as long as there is no helper. */
export function obtaining(ui: ElementTable, { question: asked, progress }: Obtainer, send: Send): RenderElement[] {
  if (asked) return [question(ui, asked, send)]
  return progress ? [ui.Text({ wrap: 'truncate-end', children: progress })] : []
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
